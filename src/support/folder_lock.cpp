#include "support/folder_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <thread>

#include "support/error.h"
#include "support/interrupts.h"

namespace onnx_rewrite {

// It delegates, so that the destructor runs if it throws.
FolderLock::FolderLock(const std::filesystem::path& file)
    : FolderLock(::open(std::filesystem::absolute(file).parent_path().c_str(),
                        O_RDONLY | O_DIRECTORY | O_CLOEXEC)) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point deadline = Clock::now() + std::chrono::minutes(1);
  // A call that blocks would sit out the interrupts, which are deferred by now.
  while (descriptor_ >= 0 && ::flock(descriptor_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    DeferredInterrupts::check();
    if (Clock::now() > deadline) {
      fail("{}: cannot be written: another process keeps its folder locked", file.string());
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
}

FolderLock::~FolderLock() {
  if (descriptor_ < 0) return;
  // Closing is not enough if the host has forked meanwhile.
  ::flock(descriptor_, LOCK_UN);
  ::close(descriptor_);
}

}  // namespace onnx_rewrite
