# Run as a script: writes OUTPUT, a source file that holds every rule file of FOLDER.
file(GLOB rule_files RELATIVE ${FOLDER} ${FOLDER}/*.rules)
set(entries "")
foreach(name IN LISTS rule_files)
  file(READ ${FOLDER}/${name} text)
  string(APPEND entries "    {\"patterns/${name}\", R\"rules(${text})rules\"},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"passes/builtin_rules.h\"

namespace onnx_rewrite::passes {

std::span<const RuleFile> builtin_rule_files() {
  static constexpr RuleFile kFiles[] = {
${entries}  };
  return kFiles;
}

}
")
