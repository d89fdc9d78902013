// Reading a file whole, replacing one atomically, and a hash to know it by.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>

#include "errors.hpp"

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the trainer's files are little-endian");

namespace trainer {

namespace fs = std::filesystem;

/// The memory of a vector or a string.
template <class Values>
std::string_view bytes_in(const Values& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(values[0])};
}

/// 64-bit FNV-1a.
inline std::uint64_t hash_of(std::string_view bytes) {
  std::uint64_t hash = 0xCBF29CE484222325U;
  for (const char byte : bytes) hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001B3U;
  return hash;
}

inline std::string hexadecimal(std::uint64_t value) {
  std::string digits(16, '0');
  for (auto digit = digits.rbegin(); value != 0; ++digit, value /= 16) *digit = "0123456789abcdef"[value % 16];
  return digits;
}

inline std::string read_file(const std::string& path) {
  std::error_code error;
  const fs::file_status kind = fs::status(path, error);
  if (kind.type() == fs::file_type::not_found) fail(path, " does not exist");
  if (error) fail("cannot read ", path, ": ", error.message());
  if (fs::is_directory(kind)) fail(path, " is a directory, not a file");
  if (!fs::is_regular_file(kind)) fail(path, " is not a regular file");

  std::string bytes(fs::file_size(path), '\0');
  std::ifstream file(path, std::ios::binary);
  file.read(bytes.data(), static_cast<std::streamsize>(bytes.size()));
  if (!file) fail("cannot read ", path, ": ", std::strerror(errno));
  return bytes;
}

/// Closes a file at the end of its scope.
class descriptor {
 public:
  explicit descriptor(int number) : number_(number) {}
  descriptor(const descriptor&) = delete;
  descriptor& operator=(const descriptor&) = delete;
  ~descriptor() {
    if (number_ >= 0) close(number_);
  }

  [[nodiscard]] int number() const { return number_; }

  [[nodiscard]] bool write_and_sync(std::string_view bytes) const {
    while (!bytes.empty()) {
      const ssize_t written = write(number_, bytes.data(), bytes.size());
      if (written >= 0) {
        bytes.remove_prefix(static_cast<std::size_t>(written));
      } else if (errno != EINTR) {
        return false;
      }
    }
    return fsync(number_) == 0;
  }

 private:
  int number_;
};

/// Whenever the program or the machine stops, `path` has either all of its old content or all of the new.
inline void replace_file(const fs::path& path, std::string_view bytes) {
  std::string draft;
  int number = -1;
  for (int attempt = 1; number < 0; ++attempt) {
    draft = path.string() + ".partial-" + std::to_string(attempt);
    number = open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL, 0666);
    if (number < 0 && errno != EEXIST) fail("cannot write ", path.string(), ": ", std::strerror(errno));
  }
  const descriptor file(number);
  if (!file.write_and_sync(bytes) || std::rename(draft.c_str(), path.c_str()) != 0) {
    const int cause = errno;
    unlink(draft.c_str());
    fail("cannot write ", path.string(), ": ", std::strerror(cause));
  }
  // Makes the new name last. A file system that cannot do so still has one whole version.
  fsync(descriptor(open(path.parent_path().c_str(), O_RDONLY)).number());
}

/// `flag` is the one that named it.
inline void create_empty_folder(const std::string& path, const char* flag) {
  std::error_code error;
  fs::create_directories(path, error);
  if (error) fail("cannot create the folder ", path, ": ", error.message());
  if (!fs::is_empty(path)) fail(path, " is not empty, and ", flag, " overwrites nothing");
}

}  // namespace trainer
