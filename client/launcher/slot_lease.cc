#include "client/launcher/slot_lease.h"

#include <fcntl.h>

#include "proto/base/process_info.h"
#include "proto/base/strings.h"

namespace archmux {
namespace {

using namespace std::chrono_literals;

// A lock's offset, from the top: the undeclared flag, the expiry time in seconds of the monotonic clock, an
// id that separates leases with equal times, and 16 bits of space for the lock's length.
constexpr int kUndeclaredShift = 62;
constexpr int kExpiryShift = 32;
constexpr int kIdShift = 16;
constexpr unsigned kMaxSlotCount = (1U << kIdShift) - 1;
constexpr int kMaxIdAttempts = 100;

// The first offset of the leases that expire after `remaining_time`.
off_t compute_offset(bool is_declared, std::chrono::milliseconds remaining_time) {
  auto expiry = std::chrono::steady_clock::now().time_since_epoch() + remaining_time;
  return (is_declared ? 0 : off_t{1} << kUndeclaredShift) +
         (std::chrono::floor<std::chrono::seconds>(expiry).count() << kExpiryShift);
}

// The offsets of the leases that have not expired. The margin covers leases that are renewed during a scan.
std::pair<off_t, off_t> get_unexpired_range(bool is_declared) {
  return {compute_offset(is_declared, 1s), compute_offset(is_declared, 2 * IdleTimer::kTimeout)};
}

bool set_lock(const Fd& file, short type, off_t offset, off_t length) {
  struct flock lock{.l_type = type, .l_whence = SEEK_SET, .l_start = offset, .l_len = length};
  return ::fcntl(file.get(), F_SETLK, &lock) == 0;
}

// Returns an arbitrary lock of another process in [begin, end), or nullopt if there is none.
std::optional<struct flock> find_lock(const Fd& file, off_t begin, off_t end) {
  struct flock lock{.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = begin, .l_len = end - begin};
  if (begin >= end || ::fcntl(file.get(), F_GETLK, &lock) != 0 || lock.l_type == F_UNLCK) return std::nullopt;
  // A lock of length zero extends to the end of the file, and is not a lease.
  return lock.l_len > 0 ? std::optional(lock) : std::nullopt;
}

}  // namespace

void SlotLease::set_slot_count(unsigned slot_count) {
  slot_count_ = std::min(slot_count, kMaxSlotCount);
  activity_ = {};
  publish();
}

bool SlotLease::try_acquire(unsigned requested_count, unsigned slot_limit) {
  unsigned used_count = count_peer_slots();
  if (used_count >= slot_limit) return false;
  // Of two launchers that race, at least one sees the other's lease in its second count.
  set_slot_count(std::min(requested_count, slot_limit - used_count));
  if (count_peer_slots() + slot_count_ > slot_limit) set_slot_count(0);
  return slot_count_ != 0;
}

void SlotLease::renew() {
  if (slot_count_ == 0) return;
  activity_.update();
  off_t offset = compute_offset(is_declared_, activity_.get_idle_timer().get_remaining_time());
  if (!lock_offset_ || *lock_offset_ >> kExpiryShift != offset >> kExpiryShift) publish();
}

void SlotLease::set_declared(bool is_declared) {
  if (std::exchange(is_declared_, is_declared) != is_declared) publish();
}

bool SlotLease::has_undeclared_peer() const {
  auto [begin, end] = get_unexpired_range(false);
  return find_lock(file_, begin, end).has_value();
}

// The new lock is taken before the old one is released, so that the slots never appear free.
void SlotLease::publish() {
  if (!file_) return;
  std::optional<off_t> old_offset = std::exchange(lock_offset_, std::nullopt);
  off_t base = compute_offset(is_declared_, activity_.get_idle_timer().get_remaining_time());
  for (int attempt = 0; slot_count_ != 0 && !lock_offset_ && attempt < kMaxIdAttempts; ++attempt) {
    off_t offset = base + (off_t{++lock_id_} << kIdShift);
    if (set_lock(file_, F_WRLCK, offset, slot_count_)) lock_offset_ = offset;
  }
  if (old_offset) set_lock(file_, F_UNLCK, *old_offset, kMaxSlotCount);
}

unsigned SlotLease::count_peer_slots() {
  unsigned slot_count = 0;
  for (bool is_declared : {true, false}) {
    auto [begin, end] = get_unexpired_range(is_declared);
    slot_count += count_slots_between(begin, end);
  }
  return slot_count;
}

// The lower range is scanned first: a renewal moves a lease up, so it may be counted twice but is not missed.
unsigned SlotLease::count_slots_between(off_t begin, off_t end) {
  auto lock = find_lock(file_, begin, end);
  if (!lock) return 0;
  unsigned slot_count = count_slots_between(begin, lock->l_start);
  if (!is_ancestor(lock->l_pid)) slot_count += lock->l_len;
  return slot_count + count_slots_between(lock->l_start + lock->l_len, end);
}

bool SlotLease::is_ancestor(pid_t process) {
  if (!ancestors_) {
    ancestors_.emplace();
    for (auto ancestor = is_proc_in_own_namespace() ? ProcessInfo::read(::getppid()) : std::nullopt; ancestor;
         ancestor = ProcessInfo::read(ancestor->parent))
      ancestors_->push_back(ancestor->id);
  }
  return contains(*ancestors_, process);
}

}  // namespace archmux
