// The oracle for preprocessing that was put into a model. It does the same element by element, as
// a caller's own code would, and so shares nothing with the nodes under test.

#include "verify/image_inputs.h"

#include <algorithm>
#include <span>

#include "ops/convert.h"
#include "verify/free_run.h"
#include "verify/lock_step.h"

namespace onnx_rewrite::verify {
namespace {

double for_channel(const std::vector<double>& numbers, int64_t channel, double neutral) {
  return numbers.empty() ? neutral : numbers[numbers.size() > 1 ? channel : 0];
}

Tensor preprocessed(const Tensor& given, const ImageInput& image, DataType type) {
  Ints sizes = given.sizes();
  const bool wants_last = image.channel_axis == sizes.size() - 1;
  if (image.moves_channels) {
    std::rotate(sizes.end() - 3, sizes.end() - (wants_last ? 2 : 1), sizes.end());
  }
  const int64_t channels = image.channel_axis ? sizes[*image.channel_axis] : 1;
  const int64_t per_image =
      image.channel_axis ? element_count(std::span(sizes).last(3)) : given.count();
  const int64_t pixels = per_image / channels;
  const auto offset = [&](bool is_last, int64_t channel, int64_t pixel) {
    return is_last ? pixel * channels + channel : channel * pixels + pixel;
  };

  const std::vector<double> source = ops::to_doubles(given);
  std::vector<double> result(source.size());
  for (int64_t start = 0; start < given.count(); start += per_image) {
    for (int64_t channel = 0; channel < channels; ++channel) {
      const int64_t from = image.swaps_channels && channel < 3 ? 2 - channel : channel;
      for (int64_t pixel = 0; pixel < pixels; ++pixel) {
        const double value =
            source[start + offset(wants_last != image.moves_channels, from, pixel)];
        result[start + offset(wants_last, channel, pixel)] =
            (value - for_channel(image.mean, channel, 0)) / for_channel(image.scale, channel, 1);
      }
    }
  }
  return ops::convert(Tensor::of(sizes, result), type);
}

}  // namespace

Report verify_images(const Model& original, const Model& changed, const ImageInputs& images,
                     Options options) {
  const auto own_type = [&](size_t index) {
    return original.graph->inputs()[index]->declared.element;
  };
  for (const auto& [index, image] : images) {
    if (image.type == DataType::Uint8 && is_float(own_type(index))) {
      options.ranges.try_emplace(changed.graph->inputs()[index]->name, Range{0, 255});
    }
  }
  const auto with_preprocessing = [&](Data inputs, uint64_t seed) {
    for (const auto& [index, image] : images) {
      inputs[index] = preprocessed(std::get<Tensor>(inputs[index]), image, own_type(index));
    }
    return run_alone(original, inputs, seed);
  };
  return verify_against(with_preprocessing, changed, options);
}

}  // namespace onnx_rewrite::verify
