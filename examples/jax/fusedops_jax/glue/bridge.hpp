// XLA's one way into all compiled calls, so that their libraries need none of its headers.
//
// A custom call has two attributes: "library", a name that Python has registered, and "plan". Its operands and results
// are the call's tensors, and then the workspace if there is one.
#pragma once

#include <xla/ffi/api/c_api.h>

#include <cfenv>
#include <map>
#include <mutex>
#include <string>
#include <string_view>

#include "plan.hpp"

namespace glue {

/// An address would differ between processes, and so spoil JAX's persistent compilation cache.
class libraries {
 public:
  static libraries& all() {
    static auto* const only = new libraries;  // XLA's threads may outlive static destructors
    return *only;
  }

  void add(const char* name, run_function run) {
    const std::lock_guard<std::mutex> turn(mutex_);
    by_name_[name] = run;
  }

  run_function find(std::string_view name) {
    const std::lock_guard<std::mutex> turn(mutex_);
    const auto found = by_name_.find(name);
    return found == by_name_.end() ? nullptr : found->second;
  }

 private:
  std::mutex mutex_;
  std::map<std::string, run_function, std::less<>> by_name_;
};

inline XLA_FFI_Error* failure(const XLA_FFI_CallFrame& frame, const std::string& problem) {
  const std::string message = "fusedops: " + problem;
  XLA_FFI_Error_Create_Args arguments{XLA_FFI_Error_Create_Args_STRUCT_SIZE, nullptr, message.c_str(),
                                      XLA_FFI_Error_Code_INVALID_ARGUMENT};
  return frame.api->XLA_FFI_Error_Create(&arguments);
}

/// When a handler is registered, XLA calls it once only to learn about it.
inline bool answers_query(const XLA_FFI_CallFrame& frame) {
  if (frame.extension_start == nullptr || frame.extension_start->type != XLA_FFI_Extension_Metadata) return false;
  XLA_FFI_Metadata& metadata = *reinterpret_cast<XLA_FFI_Metadata_Extension*>(frame.extension_start)->metadata;
  // A precompiled bridge may meet an XLA that is older than its header, and it uses nothing that is new.
  int minor = XLA_FFI_API_MINOR;
  if (frame.api != nullptr && frame.api->api_version.minor_version < minor)
    minor = frame.api->api_version.minor_version;
  metadata.api_version = {XLA_FFI_Api_Version_STRUCT_SIZE, nullptr, XLA_FFI_API_MAJOR, minor};
  // A call only enqueues work on its stream, so a graph can capture it.
  metadata.traits = XLA_FFI_HANDLER_TRAITS_COMMAND_BUFFER_COMPATIBLE;
  metadata.state_type_id = XLA_FFI_UNKNOWN_TYPE_ID;
  return true;
}

template <class T>
const T* attribute(const XLA_FFI_Attrs& all, std::string_view name, XLA_FFI_AttrType type) {
  for (std::int64_t i = 0; i < all.size; ++i) {
    const std::string_view own(all.names[i]->ptr, all.names[i]->len);
    if (own == name && all.types[i] == type) return static_cast<const T*>(all.attrs[i]);
  }
  return nullptr;
}

inline XLA_FFI_Error* run_call(const XLA_FFI_CallFrame& frame, void* stream) {
  const auto* library = attribute<XLA_FFI_ByteSpan>(frame.attrs, "library", XLA_FFI_AttrType_STRING);
  const auto* plan = attribute<XLA_FFI_Array>(frame.attrs, "plan", XLA_FFI_AttrType_ARRAY);
  if (library == nullptr || plan == nullptr) return failure(frame, "the custom call lacks its library or its plan");
  const std::string_view name(library->ptr, library->len);
  const run_function run = libraries::all().find(name);
  if (run == nullptr) {
    return failure(frame, std::string(name) + " is not loaded: this process must lower the program that it runs");
  }

  constexpr std::int64_t most_buffers = 32;
  if (frame.args.size + frame.rets.size > most_buffers) return failure(frame, "the custom call has too many buffers");
  void* addresses[most_buffers]{};
  void** next = addresses;
  for (std::int64_t i = 0; i < frame.args.size; ++i) *next++ = static_cast<XLA_FFI_Buffer*>(frame.args.args[i])->data;
  for (std::int64_t i = 0; i < frame.rets.size; ++i) *next++ = static_cast<XLA_FFI_Buffer*>(frame.rets.rets[i])->data;
  const char* problem = run(plan->data, addresses, stream);
  return problem == nullptr ? nullptr : failure(frame, problem);
}

}  // namespace glue

// NOLINTBEGIN(misc-definitions-in-headers): a library is one source file
GLUE_EXPORT void fusedops_register(const char* name, glue::run_function run) { glue::libraries::all().add(name, run); }

GLUE_EXPORT XLA_FFI_Error* fusedops_on_cpu(XLA_FFI_CallFrame* frame) {
  if (glue::answers_query(*frame)) return nullptr;
  // XLA's threads flush subnormal numbers to zero, and the scaling modes are defined with them.
  std::fenv_t of_xla;
  std::fegetenv(&of_xla);
  std::fesetenv(FE_DFL_ENV);
  XLA_FFI_Error* error = glue::run_call(*frame, nullptr);
  std::fesetenv(&of_xla);
  return error;
}

/// For CUDA and ROCm alike. XLA has made the stream's device the current one.
GLUE_EXPORT XLA_FFI_Error* fusedops_on_gpu(XLA_FFI_CallFrame* frame) {
  if (glue::answers_query(*frame)) return nullptr;
  XLA_FFI_Stream_Get_Args query{XLA_FFI_Stream_Get_Args_STRUCT_SIZE, nullptr, frame->ctx, nullptr};
  XLA_FFI_Error* error = frame->api->XLA_FFI_Stream_Get(&query);
  return error != nullptr ? error : glue::run_call(*frame, query.stream);
}
// NOLINTEND(misc-definitions-in-headers)
