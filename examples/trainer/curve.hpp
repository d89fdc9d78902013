// The losses of a run, as a table and as a picture.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

namespace trainer {

struct loss_curve {
  std::vector<float> training;  ///< of each step so far
  std::vector<std::int64_t> validated_steps;
  std::vector<double> validation;  ///< after each of those steps

  [[nodiscard]] std::int64_t steps() const { return static_cast<std::int64_t>(training.size()); }

  /// Over the steps after `after`, up to `last`.
  [[nodiscard]] double mean_training_loss(std::int64_t after, std::int64_t last) const {
    return std::accumulate(training.begin() + after, training.begin() + last, 0.0) / static_cast<double>(last - after);
  }
};

// A file that starts like this is one that the trainer wrote.
inline constexpr std::string_view csv_opening = "step,training_loss,validation_loss\n";
inline constexpr std::string_view svg_opening = "<svg xmlns='http://www.w3.org/2000/svg' id='fusedops-loss-curve'";

inline std::string as_csv(const loss_curve& curve) {
  std::ostringstream csv;
  csv.precision(9);
  csv << csv_opening;
  std::size_t next = 0;
  for (std::int64_t step = 1; step <= curve.steps(); ++step) {
    csv << step << ',' << curve.training[step - 1] << ',';
    if (next < curve.validation.size() && curve.validated_steps[next] == step) csv << curve.validation[next++];
    csv << '\n';
  }
  return csv.str();
}

/// From 0 to a round number, along a range of pixels.
struct chart_axis {
  double first_pixel;
  double last_pixel;
  double tick;
  int ticks;

  static chart_axis covering(double highest, double least_tick, double first_pixel, double last_pixel) {
    const double rough = std::max(highest / 10, least_tick);
    const double power = std::pow(10, std::floor(std::log10(rough)));
    double tick = 10 * power;
    for (const double factor : {5, 2, 1}) {
      if (factor * power >= rough) tick = factor * power;
    }
    return {first_pixel, last_pixel, tick, std::max(static_cast<int>(std::ceil(highest / tick)), 1)};
  }

  [[nodiscard]] double pixel(double value) const {
    return std::round(10 * (first_pixel + ((last_pixel - first_pixel) * value / (tick * ticks)))) / 10;
  }
};

struct chart_line {
  const char* name;
  const char* color;
  std::vector<std::int64_t> steps;
  std::vector<double> losses;
};

/// A long run's training losses are averaged, to about a point for each pixel.
inline chart_line training_line(const loss_curve& curve) {
  chart_line line{"training", "#0072b2", {}, {}};
  const std::int64_t span = (curve.steps() / 700) + 1;
  for (std::int64_t after = 0; after < curve.steps(); after += span) {
    line.steps.push_back(std::min(after + span, curve.steps()));
    line.losses.push_back(curve.mean_training_loss(after, line.steps.back()));
  }
  return line;
}

inline std::string as_svg(const loss_curve& curve) {
  const chart_line training = training_line(curve);
  const chart_line validation{"validation", "#d55e00", curve.validated_steps, curve.validation};
  double highest = 0;
  for (const chart_line* line : {&training, &validation}) {
    for (const double loss : line->losses) highest = std::max(highest, loss);
  }
  const chart_axis x = chart_axis::covering(static_cast<double>(curve.steps()), 1, 70, 760);
  const chart_axis y = chart_axis::covering(highest, 0.01, 420, 40);

  std::ostringstream svg;
  svg.precision(9);
  const auto stroke = [&](double left, double top, double right, double bottom, const char* color, int width) {
    svg << "<path d='M" << left << ' ' << top << 'L' << right << ' ' << bottom << "' stroke='" << color
        << "' stroke-width='" << width << "'/>\n";
  };
  const auto label = [&](double left, double top, const char* anchor, const auto& text) {
    svg << "<text x='" << left << "' y='" << top << "' text-anchor='" << anchor << "'>" << text << "</text>\n";
  };
  svg << svg_opening << " width='800' height='480' viewBox='0 0 800 480' font-family='sans-serif' font-size='14'>\n"
      << "<title>Loss curve</title>\n<rect width='800' height='480' fill='white'/>\n";

  for (int i = 0; i <= x.ticks; ++i) {
    const double left = x.pixel(i * x.tick);
    stroke(left, y.last_pixel, left, y.first_pixel + 5, i == 0 ? "black" : "#ddd", 1);
    label(left, y.first_pixel + 22, "middle", i * x.tick);
  }
  for (int i = 0; i <= y.ticks; ++i) {
    const double top = y.pixel(i * y.tick);
    stroke(x.first_pixel - 5, top, x.last_pixel, top, i == 0 ? "black" : "#ddd", 1);
    label(x.first_pixel - 10, top + 5, "end", i * y.tick);
  }
  label(415, 468, "middle", "step");
  svg << "<text transform='translate(20 230) rotate(-90)' text-anchor='middle'>loss, nats per token</text>\n";

  double legend = 520;
  for (const chart_line* line : {&training, &validation}) {
    svg << "<polyline fill='none' stroke='" << line->color << "' stroke-width='1.5' points='";
    for (std::size_t i = 0; i < line->steps.size(); ++i) {
      svg << x.pixel(static_cast<double>(line->steps[i])) << ',' << y.pixel(line->losses[i]) << ' ';
    }
    svg << "'/>\n";
    stroke(legend, 20, legend + 24, 20, line->color, 3);
    label(legend + 30, 25, "start", line->name);
    legend += 120;
  }
  for (std::size_t i = 0; i < validation.steps.size(); ++i) {
    svg << "<circle r='3' fill='" << validation.color << "' cx='" << x.pixel(static_cast<double>(validation.steps[i]))
        << "' cy='" << y.pixel(validation.losses[i]) << "'/>\n";
  }
  return svg.str() + "</svg>\n";
}

}  // namespace trainer
