// The folder that holds a run's loss curve and its checkpoint. Only the first rank writes there.
#pragma once

#include <sys/file.h>

#include <string>
#include <string_view>

#include "checkpoint.hpp"

namespace trainer {

class run_folder {
 public:
  run_folder(const options& chosen, bool writes)
      : writes_(writes), path_(writes ? choose(chosen) : chosen.resume_folder), lock_(open(path_.c_str(), O_RDONLY)) {
    if (!writes) return;
    // The lock ends with the process. Where a file system has no locks, the run goes without.
    if (flock(lock_.number(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
      fail("another trainer is using ", path_.string());
    }
    require_own(csv_file(), csv_opening);
    require_own(svg_file(), svg_opening);
  }

  [[nodiscard]] std::string name() const { return path_.string(); }
  [[nodiscard]] std::string checkpoint_file() const { return path_ / "checkpoint"; }

  [[nodiscard]] checkpoint load() const { return decode(read_file(checkpoint_file()), checkpoint_file()); }
  void save(const checkpoint& saved) const {
    if (writes_) replace_file(checkpoint_file(), encode(saved));
  }

  void draw(const loss_curve& curve) const {
    if (!writes_) return;
    replace_file(csv_file(), as_csv(curve));
    replace_file(svg_file(), as_svg(curve));
  }

 private:
  [[nodiscard]] std::string csv_file() const { return path_ / "loss.csv"; }
  [[nodiscard]] std::string svg_file() const { return path_ / "loss.svg"; }

  static std::string choose(const options& chosen) {
    if (!chosen.resume_folder.empty()) {
      if (!fs::is_directory(chosen.resume_folder)) fail("--resume needs a run's folder, not ", chosen.resume_folder);
      return chosen.resume_folder;
    }
    if (!chosen.out_folder.empty()) {
      create_empty_folder(chosen.out_folder, "--out");
      return chosen.out_folder;
    }
    for (int number = 1;; ++number) {
      std::string name = "run-" + std::to_string(number);
      std::error_code error;
      if (fs::create_directory(name, error)) return name;
      if (error && error != std::errc::file_exists) fail("cannot create the folder ", name, ": ", error.message());
    }
  }

  static void require_own(const std::string& file, std::string_view opening) {
    if (fs::exists(fs::symlink_status(file)) && read_file(file).rfind(opening, 0) != 0) {
      fail(file, " is not the trainer's loss curve, which would replace it; move it away");
    }
  }

  bool writes_;
  fs::path path_;
  descriptor lock_;
};

}  // namespace trainer
