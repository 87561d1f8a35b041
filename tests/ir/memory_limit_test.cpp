#include "support/memory_limit.h"

#include <doctest/doctest.h>

#include <map>

#include "tests/support/scratch_folder.h"

namespace onnx_rewrite {
namespace {

std::optional<uint64_t> limit_with(const std::map<std::string, std::string>& files) {
  const testing::ScratchFolder root;
  for (const auto& [name, contents] : files) {
    std::filesystem::create_directories((root / name).parent_path());
    root.write(name, contents);
  }
  return cgroup_memory_limit(root.path());
}

TEST_CASE("the tightest cap of a control group and those above it counts") {
  CHECK(limit_with({{"proc/self/cgroup", "0::/a/b/c\n"},
                    {"sys/fs/cgroup/a/memory.max", "3000\n"},
                    {"sys/fs/cgroup/a/b/memory.max", "2000\n"},
                    {"sys/fs/cgroup/a/b/c/memory.max", "max\n"},
                    {"sys/fs/cgroup/other/memory.max", "1000\n"}}) == 2000);
}

TEST_CASE("a container may see its own group of the first version at the top") {
  CHECK(limit_with({{"proc/self/cgroup", "5:cpu:/\n4:memory:/docker/id\n0::/\n"},
                    {"sys/fs/cgroup/memory/memory.limit_in_bytes", "4096\n"}}) == 4096);
}

TEST_CASE("without a cap there is no limit") {
  CHECK_FALSE(limit_with({}));
  CHECK_FALSE(limit_with({{"proc/self/cgroup", "0::/\n"}, {"sys/fs/cgroup/memory.max", "max\n"}}));
}

}  // namespace
}  // namespace onnx_rewrite
