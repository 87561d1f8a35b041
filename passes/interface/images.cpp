// Lets a model take the caller's image: in another layout, element type and order of channels, and
// not yet normalised. This only puts plain nodes in front. The simplifier's rules then fold the
// scale into the first Conv, and the mean too unless that Conv pads.

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "ir/clone.h"
#include "ir/error.h"
#include "ops/convert.h"
#include "passes/interface/stages.h"
#include "passes/opset/convert_opset.h"
#include "rewrite/node_builder.h"
#include "verify/image_inputs.h"

namespace onnx_rewrite::passes {
namespace {

using verify::ImageInput;

bool may_be_channels(const Axis& axis) {
  return axis.is_static() && *axis.size <= 4;
}

/// Nothing if the shape does not tell.
std::optional<size_t> channel_axis_of(const Value& input) {
  const std::vector<Axis>& shape = *input.declared.shape;
  const size_t first = shape.size() - 3;
  const auto convolves = [](const Use& use) { return use.node->is("Conv") && use.index == 0; };
  if (shape.size() == 4 && std::ranges::any_of(input.uses(), convolves)) return first;
  if (may_be_channels(shape[first]) != may_be_channels(shape.back())) {
    return may_be_channels(shape[first]) ? first : shape.size() - 1;
  }
  if (shape[first].is_static() == shape.back().is_static()) return std::nullopt;
  return shape[first].is_static() ? first : shape.size() - 1;
}

/// What the options ask of each input, checked against the model.
class ImageRequests {
 public:
  ImageRequests(const Model& model, const Options& options) : model_(model) {
    for (const auto& [name, layout] : options.input_layouts) set_layout(name, layout);
    for (const auto& [name, type] : options.input_types) set_type(name, type);
    for (const std::string& name : options.swap_channels) {
      const int64_t count = channels_of(name);
      if (count != 3 && count != 4) reject(name, "it needs 3 or 4 channels for BGR");
      request_for(name).swaps_channels = true;
    }
    for (const auto& [name, mean] : options.input_means) {
      request_for(name).mean = for_channels(name, mean);
    }
    for (const auto& [name, scale] : options.input_scales) {
      if (std::ranges::count(scale, 0.0) > 0) reject(name, "it cannot be divided by 0");
      request_for(name).scale = for_channels(name, scale);
    }
  }

  const verify::ImageInputs& all() const { return requests_; }

 private:
  [[noreturn]] void reject(const std::string& name, std::string_view why) const {
    const Value& input = verify::input_named(model_, name);
    fail(R"(input "{}" is {}: {})", input.name, describe(input.declared), why);
  }

  const Type& type_of(const std::string& name) const {
    return verify::input_named(model_, name).declared;
  }

  ImageInput& request_for(const std::string& name) {
    const Value& input = verify::input_named(model_, name);
    if (input.declared.kind != TypeKind::Tensor || input.data) {
      reject(name, "only a tensor without a default can be changed so");
    }
    const Values& inputs = model_.graph->inputs();
    const size_t index = std::ranges::find(inputs, &input) - inputs.begin();
    return requests_.try_emplace(index, ImageInput{input.declared.element}).first->second;
  }

  size_t rank_of_image(const std::string& name) const {
    const size_t rank = type_of(name).shape.value_or(std::vector<Axis>()).size();
    if (rank != 3 && rank != 4) reject(name, "an image needs 3 or 4 axes");
    return rank;
  }

  void set_layout(const std::string& name, const std::string& layout) {
    if (layout != "nhwc" && layout != "nchw") fail(R"("{}" is neither nhwc nor nchw)", layout);
    ImageInput& request = request_for(name);
    const size_t last = rank_of_image(name) - 1;
    const auto [wanted, other] =
        layout == "nhwc" ? std::pair(last, last - 2) : std::pair(last - 2, last);
    request.channel_axis = channel_axis_of(verify::input_named(model_, name)).value_or(other);
    request.moves_channels = request.channel_axis != wanted;
  }

  void set_type(const std::string& name, const std::string& word) {
    const auto is_number = [](DataType type) { return is_float(type) || is_integer(type); };
    const DataType type =
        data_type_named(word == "float32" ? "float" : word).value_or(DataType::Undefined);
    if (!is_number(type)) fail(R"("{}" is no type of numbers, such as uint8)", word);
    if (!is_number(type_of(name).element)) reject(name, "it holds no numbers");
    request_for(name).type = type;
  }

  int64_t channels_of(const std::string& name) {
    rank_of_image(name);
    std::optional<size_t>& axis = request_for(name).channel_axis;
    if (!axis) axis = channel_axis_of(verify::input_named(model_, name));
    if (!axis || !(*type_of(name).shape)[*axis].is_static()) {
      reject(name, "its channels cannot be told from its shape; declare that");
    }
    return *(*type_of(name).shape)[*axis].size;
  }

  std::vector<double> for_channels(const std::string& name, const std::vector<double>& numbers) {
    if (!is_float(type_of(name).element)) reject(name, "only floats can be normalised");
    if (!std::ranges::all_of(numbers, [](double number) { return std::isfinite(number); })) {
      reject(name, "its mean and scale must be finite");
    }
    if (numbers.size() != 1 && std::ssize(numbers) != channels_of(name)) {
      reject(name,
             fmt::format("it needs one number or one for each channel, not {}", numbers.size()));
    }
    return numbers;
  }

  const Model& model_;
  verify::ImageInputs requests_;
};

/// The permutation that takes the channels from one end of an image's axes to the other.
Ints moving_channels(size_t rank, bool to_last) {
  if (rank == 3) return to_last ? Ints{1, 2, 0} : Ints{2, 0, 1};
  return to_last ? Ints{0, 2, 3, 1} : Ints{0, 3, 1, 2};
}

class Preprocessor {
 public:
  Preprocessor(Value& input, const ImageInput& image)
      : input_(input), image_(image), build_(input.graph().sink()), own_(input.declared) {}

  void run() {
    // A model that transposes its image at once is normalised behind that, next to its Conv.
    Node* transpose = input_.uses().size() == 1 ? input_.uses().front().node : nullptr;
    const bool is_transposed = transpose != nullptr && transpose->is("Transpose") && rank() == 4 &&
                               image_.channel_axis == 3 &&
                               transpose->get<Ints>("perm", {}) == moving_channels(4, false);
    insert_behind(input_, [&](Value* value) { return in_own_form(value); });
    if (is_transposed) {
      normalize(*transpose->output(), 1);
    } else {
      normalize(*latest_, image_.channel_axis.value_or(0));
    }
  }

 private:
  size_t rank() const { return own_.shape ? own_.shape->size() : 0; }

  void insert_behind(Value& value, const std::function<Value*(Value*)>& build) {
    const std::vector<Use> readers = value.uses();
    latest_ = build(&value);
    for (const Use& use : readers) use.node->set_input(use.index, latest_);
  }

  Value* in_own_form(Value* value) {
    input_.declared = {TypeKind::Tensor, image_.type, own_.shape};
    if (image_.type != own_.element) {
      value = build_.add("Cast", {value}, {{"to", static_cast<int64_t>(own_.element)}});
    }
    if (!image_.moves_channels) return value;
    const Ints order = moving_channels(rank(), image_.channel_axis == rank() - 1);
    for (size_t axis = 0; axis < rank(); ++axis) {
      (*input_.declared.shape)[order[axis]] = (*own_.shape)[axis];
    }
    return build_.add("Transpose", {value}, {{"perm", order}});
  }

  Value* along_channels(const std::vector<double>& numbers, size_t axis) {
    Ints sizes(numbers.size() > 1 ? rank() - axis : 0, 1);
    if (!sizes.empty()) sizes.front() = std::ssize(numbers);
    return build_.constant(ops::convert(Tensor::of(sizes, numbers), own_.element));
  }

  Value* with_channels_swapped(Value* value, size_t axis) {
    Ints order = {2, 1, 0};
    if ((*own_.shape)[*image_.channel_axis].size == 4) order.push_back(3);
    return build_.add("Gather", {value, build_.ints(order)},
                      {{"axis", static_cast<int64_t>(axis)}});
  }

  void normalize(Value& value, size_t axis) {
    const auto sums_channels = [](const Use& use) {
      return use.node->is("Shape") ||
             (use.node->is("Conv") && use.index == 0 && use.node->get<int64_t>("group", 1) == 1);
    };
    // Weights can be swapped in place of the image, which then stays in the caller's order.
    const bool swaps_weights =
        image_.swaps_channels && axis == 1 && std::ranges::all_of(value.uses(), sums_channels);
    std::vector<double> mean = image_.mean;
    std::vector<double> scale = image_.scale;
    if (swaps_weights) {
      for (const Use& use : value.uses()) {
        if (use.node->is("Conv"))
          use.node->set_input(1, with_channels_swapped(use.node->input(1), 1));
      }
      if (mean.size() > 1) std::swap(mean[0], mean[2]);
      if (scale.size() > 1) std::swap(scale[0], scale[2]);
    }
    insert_behind(value, [&](Value* image) {
      if (image_.swaps_channels && !swaps_weights) image = with_channels_swapped(image, axis);
      if (!mean.empty()) image = build_.add("Sub", {image, along_channels(mean, axis)});
      return scale.empty() ? image : build_.add("Div", {image, along_channels(scale, axis)});
    });
  }

  Value& input_;
  const ImageInput& image_;
  rewrite::NodeBuilder build_;
  /// The type that the model itself takes.
  Type own_;
  /// What the input's readers read by now.
  Value* latest_ = nullptr;
};

std::string describe_image(const Value& input, const ImageInput& image) {
  std::string text = fmt::format(R"(input "{}" is now {})", input.name, describe(input.declared));
  if (image.swaps_channels) text += ", with red and blue swapped";
  if (!image.mean.empty()) text += fmt::format(", less {}", fmt::join(image.mean, ","));
  if (!image.scale.empty()) text += fmt::format(", divided by {}", fmt::join(image.scale, ","));
  return text;
}

}  // namespace

bool asks_for_images(const Options& options) {
  return !options.input_layouts.empty() || !options.input_types.empty() ||
         !options.swap_channels.empty() || !options.input_means.empty() ||
         !options.input_scales.empty();
}

Proposed take_images(Job& job) {
  const verify::ImageInputs images = ImageRequests(job.model, job.options).all();
  Proposal proposal = {.subject = "the preprocessing", .model = clone(job.model)};
  Graph& graph = *proposal.model->graph;
  graph.opsets().try_emplace("", kOldestOpset);
  for (const auto& [index, image] : images) {
    Value& input = *graph.inputs()[index];
    if (std::ranges::count(graph.ports(), input.name, &Port::name) > 0) {
      fail(R"(input "{}" is an output too, so it cannot change)", input.name);
    }
    Preprocessor(input, image).run();
    job.result.conversions.push_back({"image", describe_image(input, image)});
  }
  proposal.oracle = [&job, images](const Model& changed) {
    return verify::verify_images(job.model, changed, images, job.early_verify_options(changed));
  };
  return proposal;
}

}  // namespace onnx_rewrite::passes
