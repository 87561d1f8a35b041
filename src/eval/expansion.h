#pragma once

#include <memory>
#include <string>
#include <unordered_map>

#include "ir/model.h"

namespace onnx_rewrite::eval {

/// The bodies of local functions with the attributes of a call filled in, each made once.
/// A body has one input for each input of the call.
class Expansions {
 public:
  const Graph& of_local_function(const Function& function, const Node& call);

 private:
  struct Entry {
    Attributes attributes;
    std::unique_ptr<Graph> body;
  };

  const Graph* find(const std::string& key, const Node& call) const;
  const Graph& add(std::string key, const Function& function, const Node& call);

  std::unordered_multimap<std::string, Entry> entries_;
};

}  // namespace onnx_rewrite::eval
