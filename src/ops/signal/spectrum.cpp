// Fourier transforms and the mel filter bank.

#include <algorithm>
#include <cmath>
#include <complex>
#include <unsupported/Eigen/FFT>

#include "ir/error.h"
#include "ops/convert.h"
#include "ops/families.h"
#include "ops/operands.h"

namespace onnx_rewrite::ops {
namespace {

using Complex = std::complex<double>;

/// Real or complex samples, whose parts lie along the last axis.
class Signal {
 public:
  explicit Signal(const Tensor& tensor) {
    require_float(tensor, "the signal");
    require_min_rank(tensor, 2, "the signal");
    is_real_ = tensor.sizes().back() == 1;
    if (!is_real_ && tensor.sizes().back() != 2) {
      fail("the last axis of {} must have size 1 or 2", describe(tensor));
    }
    parts_ = to_doubles(tensor);
  }

  bool is_real() const { return is_real_; }
  Complex operator[](int64_t at) const {
    return is_real_ ? Complex(parts_[at]) : Complex(parts_[2 * at], parts_[(2 * at) + 1]);
  }

 private:
  bool is_real_;
  std::vector<double> parts_;
};

class Transform {
 public:
  explicit Transform(int64_t length) {
    if (length < 1) fail("the length {} is not positive", length);
    samples.resize(scratch_length(length));
    // The library takes time in proportion to the length and its largest prime factor.
    int64_t rest = length;
    for (int64_t factor = 2; factor * factor <= rest; ++factor) {
      while (rest % factor == 0 && rest > factor) rest /= factor;
    }
    if (rest * length > int64_t{1} << 32) {
      throw Unsupported(fmt::format("the length {} has too large a prime factor", length));
    }
  }

  const std::vector<Complex>& run(bool inverse) {
    if (samples.size() == 1) return samples;
    if (inverse) {
      fft_.inv(result_, samples);
    } else {
      fft_.fwd(result_, samples);
    }
    return result_;
  }

  std::vector<Complex> samples;

 private:
  Eigen::FFT<double> fft_;
  std::vector<Complex> result_;
};

size_t dft_axis(const Call& call) {
  const int64_t rank = call.tensor(0).rank();
  auto axis = call.node.get<int64_t>("axis", call.node.opset < 20 ? 1 : -2);
  if (call.has(2)) axis = single_integer(call.tensor(2), "axis");
  const size_t resolved = resolve_axis(axis, rank);
  if (std::cmp_equal(resolved, rank - 1)) fail("axis {} holds the real and imaginary parts", axis);
  return resolved;
}

Data run_dft(const Call& call) {
  const Tensor& input = call.tensor(0);
  const Signal signal(input);
  const bool inverse = call.node.get<int64_t>("inverse", 0) != 0;
  const bool one_sided = call.node.get<int64_t>("onesided", 0) != 0;
  if (one_sided && signal.is_real() == inverse) {
    fail("a one-sided transform needs real input, and its inverse complex input");
  }
  const bool to_real = one_sided && inverse;
  const size_t axis = dft_axis(call);
  Ints sizes(input.sizes().begin(), input.sizes().end() - 1);
  const AxisView view(sizes, axis);
  int64_t length = to_real ? 2 * (view.length - 1) : view.length;
  if (call.has(1)) length = single_integer(call.tensor(1), "dft_length");
  Transform transform(length);
  const int64_t half = (length / 2) + 1;
  const int64_t read = std::min(view.length, to_real ? half : length);
  const int64_t written = one_sided && !inverse ? half : length;
  sizes[axis] = written;
  sizes.push_back(to_real ? 1 : 2);

  Tensor result = Tensor::uninitialized(DataType::Double, sizes);
  const std::span<double> parts = result.mutable_data<double>();
  for (int64_t lane = 0; lane < view.outer * view.inner; ++lane) {
    const auto place = [&](int64_t at, int64_t size) {
      return (((lane / view.inner * size) + at) * view.inner) + (lane % view.inner);
    };
    for (int64_t at = 0; at < read; ++at) {
      const Complex sample = signal[place(at, view.length)];
      if (to_real && at > 0) transform.samples[length - at] = std::conj(sample);
      transform.samples[at] = sample;
    }
    const std::vector<Complex>& spectrum = transform.run(inverse);
    for (int64_t at = 0; at < written; ++at) {
      const int64_t to = place(at, written) * sizes.back();
      parts[to] = spectrum[at].real();
      if (!to_real) parts[to + 1] = spectrum[at].imag();
    }
  }
  return {convert(result, input.type())};
}

std::vector<double> stft_window(const Call& call) {
  if (!call.has(2)) {
    const int64_t length = single_integer(call.tensor(3), "frame_length");
    if (length < 1) fail("frame_length {} is not positive", length);
    std::vector<double> flat(scratch_length(length), 1);
    return flat;
  }
  const Tensor& window = call.tensor(2);
  require_rank(window, 1, "the window");
  if (call.has(3) && single_integer(call.tensor(3), "frame_length") != window.count()) {
    fail("frame_length differs from the size of window {}", describe(window));
  }
  return to_doubles(window);
}

Data run_stft(const Call& call) {
  const Tensor& input = call.tensor(0);
  // Exporters leave out the last axis of a real signal.
  const Signal signal(input.rank() == 2 ? input.view_as({input.count(), 1}) : input);
  if (input.rank() > 3) require_rank(input, 3, "the signal");
  const int64_t step = single_integer(call.tensor(1), "frame_step");
  const std::vector<double> window = stft_window(call);
  const int64_t length = std::ssize(window);
  const int64_t samples = input.sizes()[1];
  if (step < 1 || length > samples) {
    fail("frames of {} at steps of {} do not fit {}", length, step, describe(input));
  }
  const bool one_sided = call.node.get<int64_t>("onesided", 1) != 0;
  if (one_sided && !signal.is_real()) fail("a one-sided transform needs real input");
  const int64_t frames = ((samples - length) / step) + 1;
  const int64_t bins = one_sided ? (length / 2) + 1 : length;

  Transform transform(length);
  Tensor result = Tensor::uninitialized(DataType::Double, {input.sizes()[0], frames, bins, 2});
  double* out = result.mutable_data<double>().data();
  for (int64_t frame = 0; frame < input.sizes()[0] * frames; ++frame) {
    const int64_t start = (frame / frames * samples) + (frame % frames * step);
    for (int64_t at = 0; at < length; ++at) transform.samples[at] = signal[start + at] * window[at];
    for (const Complex bin : std::span(transform.run(false)).first(bins)) {
      *out++ = bin.real();
      *out++ = bin.imag();
    }
  }
  return {convert(result, input.type())};
}

Data run_mel_weight_matrix(const Call& call) {
  const int64_t bands = single_integer(call.tensor(0), "num_mel_bins");
  const int64_t length = single_integer(call.tensor(1), "dft_length");
  const int64_t rate = single_integer(call.tensor(2), "sample_rate");
  if (length < 0 || rate < 1) fail("dft_length {} or sample_rate {} is too small", length, rate);
  const int64_t bins = (length / 2) + 1;
  Tensor result = Tensor::zeros(DataType::Double, {bins, bands});

  const auto mel = [](double hertz) { return 2595 * std::log10(1 + (hertz / 700)); };
  const double lowest = mel(single_number(call.tensor(3), "lower_edge_hertz"));
  const double highest = mel(single_number(call.tensor(4), "upper_edge_hertz"));
  const double step = (highest - lowest) / static_cast<double>(bands + 2);
  const auto bin_of_edge = [&](int64_t edge) {
    const double hertz =
        700 * (std::pow(10, (lowest + (static_cast<double>(edge) * step)) / 2595) - 1);
    const int64_t bin =
        size_from((static_cast<double>(length) + 1) * hertz / static_cast<double>(rate));
    if (bin >= bins) fail("{} Hz is above half the sample rate", hertz);
    return bin;
  };
  const std::span<double> weights = result.mutable_data<double>();
  for (int64_t band = 0; band < bands; ++band) {
    const int64_t peak = bin_of_edge(band + 1);
    weights[(peak * bands) + band] = 1;
    for (const int64_t foot : {bin_of_edge(band), bin_of_edge(band + 2)}) {
      for (int64_t bin = std::min(foot, peak) + 1; bin < std::max(foot, peak); ++bin) {
        weights[(bin * bands) + band] =
            static_cast<double>(bin - foot) / static_cast<double>(peak - foot);
      }
    }
  }
  return {convert(result, type_attribute(call.node, "output_datatype", DataType::Float))};
}

}  // namespace

std::vector<OpDef> spectrum_kernels() {
  return {{"DFT", run_dft}, {"STFT", run_stft}, {"MelWeightMatrix", run_mel_weight_matrix}};
}

}  // namespace onnx_rewrite::ops
