// Interposes the C library functions that read or modify files.
#include <dirent.h>
#include <glob.h>
#include <stdio_ext.h>

#include <climits>
#include <cstdio>
#include <cstring>

#include "client/trace/preload/interpose.h"
#include "client/trace/preload/trace_contents.h"

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming,misc-use-internal-linkage)
extern "C" {
// Unlike bare system calls, these let a waiting thread be cancelled.
long __write(int descriptor, const void* data, size_t size);
long __pwrite64(int descriptor, const void* data, size_t size, long offset);
int __close(int descriptor);
// glibc's list of open streams.
extern FILE* _IO_list_all;
void _IO_list_lock();
void _IO_list_unlock();
}

namespace archmux {
namespace {

int record_open(int directory, Path path, int flags, int descriptor) {
  if (descriptor < 0 || (flags & O_PATH) != 0) return record_lookup(directory, path, descriptor);
  if ((flags & O_ACCMODE) != O_RDONLY || (flags & O_CREAT) != 0) {
    record_at(directory, (flags & (O_TRUNC | O_EXCL)) != 0 ? Access::kCreated : Access::kUpdated, path);
    if (directory == AT_FDCWD && (flags & O_EXCL) == 0)
      make_output_private(path, descriptor, (flags & (O_TRUNC | O_APPEND)) == O_TRUNC);
  } else if ((flags & O_DIRECTORY) != 0 || (directory != AT_FDCWD && *path != '/')) {
    record_at(directory, Access::kListed, path);
  } else {
    record_read(path, descriptor);
  }
  return descriptor;
}

FILE* record_open(Path path, const char* mode, FILE* file) {
  int flags = *mode == 'w'                                        ? O_WRONLY | O_TRUNC
              : *mode == 'a' || std::strchr(mode, '+') != nullptr ? O_RDWR
                                                                  : O_RDONLY;
  if (path != nullptr) record_open(AT_FDCWD, path, flags, file != nullptr ? ::fileno(file) : -1);
  return file;
}

int record_change(int directory, Access access, Path path, long result) {
  // A failed removal is recorded too, because the file may exist in the next run.
  if (result >= 0 || access == Access::kRemoved) record_at(directory, access, path);
  return static_cast<int>(result);
}

// cicc, ptxas and fatbinary ignore a full disk, and succeed with truncated output.
long check_write(long result) {
  if (result < 0 && (errno == ENOSPC || errno == EDQUOT || errno == EFBIG || errno == EIO))
    record_event(Access::kWriteFailed, "");
  return result;
}

// A short write is a failure, except on a pipe or a socket, which cannot seek.
long check_write(int descriptor, size_t size, long result) {
  int saved_errno = errno;
  if (result < 0 || static_cast<size_t>(result) == size) return check_write(result);
  if (::syscall(SYS_lseek, long{descriptor}, 0L, long{SEEK_CUR}) >= 0) record_event(Access::kWriteFailed, "");
  errno = saved_errno;
  return result;
}

// A stream's internal writes cannot be interposed, but a failure sets its error indicator.
void check_stream(FILE* file) {
  if (::__fwritable(file) != 0 && ::ferror_unlocked(file) != 0) record_event(Access::kWriteFailed, "");
}

// Returns the error number if buffered data cannot be written, else zero.
int flush_stream(FILE* file) {
  int error = ::__fpending(file) != 0 && ::fflush_unlocked(file) != 0 ? errno : 0;
  check_stream(file);
  return error;
}

// Like `flush_stream`, for a stream whose descriptor is about to be closed.
int finish_stream(FILE* file) {
  ErrnoGuard guard;
  int error = flush_stream(file);
  publish_output(::fileno(file));
  return error;
}

// cicc leaves its last flush to `exit`, which reports no error.
[[gnu::destructor]] void check_open_streams() {
  _IO_list_lock();
  for (FILE* file = _IO_list_all; file != nullptr; file = file->_chain) flush_stream(file);
  _IO_list_unlock();
  publish_all_outputs();
}

}  // namespace

INTERPOSE(int, openat, int directory, Path path, int flags, unsigned mode) {
  if (directory == AT_FDCWD && path != nullptr && (flags & O_TRUNC) != 0) record_replaced_contents(path);
  return record_open(directory, path, flags,
                     static_cast<int>(::syscall(SYS_openat, long{directory}, path, long{flags}, long{mode})));
}
INTERPOSE_ALIAS(openat64, openat);
INTERPOSE_ALIAS(__openat_2, openat);
INTERPOSE_ALIAS(__openat64_2, openat);
INTERPOSE(int, open, Path path, int flags, unsigned mode) {
  return traced_openat(AT_FDCWD, path, flags, mode);
}
INTERPOSE_ALIAS(open64, open);
INTERPOSE_ALIAS(__open_2, open);
INTERPOSE_ALIAS(__open64_2, open);
INTERPOSE(int, creat, Path path, unsigned mode) {
  return traced_open(path, O_WRONLY | O_CREAT | O_TRUNC, mode);
}
INTERPOSE_ALIAS(creat64, creat);
INTERPOSE(FILE*, fopen, Path path, const char* mode) {
  if (path != nullptr && *mode == 'w') record_replaced_contents(path);
  return record_open(path, mode, REAL(fopen)(path, mode));
}
INTERPOSE_ALIAS(fopen64, fopen);
INTERPOSE(FILE*, freopen, Path path, const char* mode, FILE* file) {
  if (path != nullptr) finish_stream(file);
  return record_open(path, mode, REAL(freopen)(path, mode, file));
}
INTERPOSE_ALIAS(freopen64, freopen);
INTERPOSE(void*, opendir, Path path) {
  record_listing(path);
  return REAL(opendir)(path);
}
INTERPOSE(int, scandirat, int directory, Path path, void* entries, void* filter, void* compare) {
  directory == AT_FDCWD ? record_listing(path) : record_at(directory, Access::kListed, path);
  return REAL(scandirat)(directory, path, entries, filter, compare);
}
INTERPOSE_ALIAS(scandirat64, scandirat);
INTERPOSE(int, scandir, Path path, void* entries, void* filter, void* compare) {
  return traced_scandirat(AT_FDCWD, path, entries, filter, compare);
}
INTERPOSE_ALIAS(scandir64, scandir);

INTERPOSE(int, fstatat, int directory, Path path, void* info, int flags) {
  long result = ::syscall(SYS_newfstatat, long{directory}, path, info, long{flags});
  const auto* found = static_cast<const struct stat*>(info);
  if (result < 0 || !S_ISREG(found->st_mode)) return record_lookup(directory, path, result);
  record_at(directory, Access::kFound, path, StatData::from_stat(*found).fingerprint());
  return 0;
}
INTERPOSE_ALIAS(fstatat64, fstatat);
INTERPOSE(int, stat, Path path, void* info) { return traced_fstatat(AT_FDCWD, path, info, 0); }
INTERPOSE_ALIAS(stat64, stat);
INTERPOSE(int, lstat, Path path, void* info) {
  return traced_fstatat(AT_FDCWD, path, info, AT_SYMLINK_NOFOLLOW);
}
INTERPOSE_ALIAS(lstat64, lstat);
INTERPOSE(int, __xstat, int /*version*/, Path path, void* info) { return traced_stat(path, info); }
INTERPOSE_ALIAS(__xstat64, __xstat);
INTERPOSE(int, __lxstat, int /*version*/, Path path, void* info) { return traced_lstat(path, info); }
INTERPOSE_ALIAS(__lxstat64, __lxstat);
INTERPOSE(int, __fxstatat, int /*version*/, int directory, Path path, void* info, int flags) {
  return traced_fstatat(directory, path, info, flags);
}
INTERPOSE_ALIAS(__fxstatat64, __fxstatat);
INTERPOSE(int, statx, int directory, Path path, int flags, unsigned mask, void* info) {
  return record_lookup(directory, path, REAL(statx)(directory, path, flags, mask, info));
}
INTERPOSE(int, access, Path path, int mode) {
  return record_lookup(AT_FDCWD, path, ::syscall(SYS_faccessat, long{AT_FDCWD}, path, long{mode}));
}
INTERPOSE(int, faccessat, int directory, Path path, int mode, int flags) {
  return record_lookup(directory, path, REAL(faccessat)(directory, path, mode, flags));
}
INTERPOSE(int, eaccess, Path path, int mode) { return traced_faccessat(AT_FDCWD, path, mode, AT_EACCESS); }
INTERPOSE_ALIAS(euidaccess, eaccess);
INTERPOSE(long, readlinkat, int directory, Path path, char* target, size_t size) {
  return record_lookup(directory, path, ::syscall(SYS_readlinkat, long{directory}, path, target, size));
}
INTERPOSE(long, readlink, Path path, char* target, size_t size) {
  return traced_readlinkat(AT_FDCWD, path, target, size);
}
INTERPOSE_ALIAS(__readlink_chk, readlink);
// Unlike this function, realpath has two versions, and older loaders return the one that needs a buffer.
INTERPOSE(char*, __realpath_chk, Path path, char* resolved, size_t size) {
  char* result = REAL(__realpath_chk)(path, resolved, size);
  if (result != nullptr) record_event(Access::kResolved, path);
  return record_lookup(AT_FDCWD, path, result, result != nullptr);
}
INTERPOSE(char*, realpath, Path path, char* resolved) {
  return traced___realpath_chk(path, resolved, PATH_MAX);
}
INTERPOSE(char*, canonicalize_file_name, Path path) { return traced_realpath(path, nullptr); }

INTERPOSE(int, mkostemps, char* pattern, int suffix, int flags) {
  return record_change(AT_FDCWD, Access::kCreated, pattern, REAL(mkostemps)(pattern, suffix, flags));
}
INTERPOSE_ALIAS(mkostemps64, mkostemps);
INTERPOSE(int, mkstemps, char* pattern, int suffix) { return traced_mkostemps(pattern, suffix, 0); }
INTERPOSE_ALIAS(mkstemps64, mkstemps);
INTERPOSE(int, mkostemp, char* pattern, int flags) { return traced_mkostemps(pattern, 0, flags); }
INTERPOSE_ALIAS(mkostemp64, mkostemp);
INTERPOSE(int, mkstemp, char* pattern) { return traced_mkostemps(pattern, 0, 0); }
INTERPOSE_ALIAS(mkstemp64, mkstemp);
INTERPOSE(int, mkdir, Path path, unsigned mode) {
  return record_change(AT_FDCWD, Access::kUpdated, path, REAL(mkdir)(path, mode));
}
INTERPOSE(int, symlink, Path target, Path path) {
  return record_change(AT_FDCWD, Access::kUpdated, path, REAL(symlink)(target, path));
}
INTERPOSE(int, link, Path target, Path path) {
  return record_change(AT_FDCWD, Access::kUpdated, path, REAL(link)(target, path));
}
INTERPOSE(int, unlinkat, int directory, Path path, int flags) {
  return record_change(directory, Access::kRemoved, path, REAL(unlinkat)(directory, path, flags));
}
INTERPOSE(int, unlink, Path path) { return traced_unlinkat(AT_FDCWD, path, 0); }
INTERPOSE(int, remove, Path path) {
  return record_change(AT_FDCWD, Access::kRemoved, path, REAL(remove)(path));
}
INTERPOSE(int, renameat2, int from_directory, Path from, int directory, Path path, unsigned flags) {
  if (from_directory == AT_FDCWD && directory == AT_FDCWD) record_renamed_contents(from, path);
  record_at(from_directory, Access::kRemoved, from);
  long result = ::syscall(SYS_renameat2, long{from_directory}, from, long{directory}, path, long{flags});
  return record_change(directory, Access::kCreated, path, result);
}
INTERPOSE(int, renameat, int from_directory, Path from, int directory, Path path) {
  return traced_renameat2(from_directory, from, directory, path, 0);
}
INTERPOSE(int, rename, Path from, Path path) { return traced_renameat(AT_FDCWD, from, AT_FDCWD, path); }

INTERPOSE(long, write, int descriptor, const void* data, size_t size) {
  return check_write(descriptor, size, __write(descriptor, data, size));
}
INTERPOSE(long, pwrite, int descriptor, const void* data, size_t size, long offset) {
  return check_write(descriptor, size, __pwrite64(descriptor, data, size, offset));
}
INTERPOSE_ALIAS(pwrite64, pwrite);
INTERPOSE(long, writev, int descriptor, const void* parts, int count) {
  return check_write(REAL(writev)(descriptor, parts, count));
}
// NFS reports a full disk only on close.
INTERPOSE(int, close, int descriptor) {
  publish_output(descriptor);
  return static_cast<int>(check_write(__close(descriptor)));
}
INTERPOSE(int, fflush, FILE* file) { return static_cast<int>(check_write(REAL(fflush)(file))); }
// These two clear a stream's error indicator.
INTERPOSE(void, clearerr, FILE* file) {
  check_stream(file);
  REAL(clearerr)(file);
}
INTERPOSE(void, rewind, FILE* file) {
  check_write(std::fseek(file, 0, SEEK_SET));
  traced_clearerr(file);
}
INTERPOSE(int, fclose, FILE* file) {
  int flush_error = finish_stream(file);
  int result = static_cast<int>(check_write(REAL(fclose)(file)));
  if (flush_error != 0) errno = flush_error;
  return flush_error != 0 ? EOF : result;
}

// By default glob calls the C library's internal functions, which cannot be interposed.
INTERPOSE(int, glob, Path pattern, int flags, void* on_error, glob_t* matches) {
  if ((flags & GLOB_ALTDIRFUNC) == 0) {
    matches->gl_opendir = traced_opendir;
    matches->gl_readdir = [](void* directory) { return ::readdir(static_cast<DIR*>(directory)); };
    matches->gl_closedir = [](void* directory) { ::closedir(static_cast<DIR*>(directory)); };
    matches->gl_stat = [](Path path, struct stat* info) { return traced_stat(path, info); };
    matches->gl_lstat = [](Path path, struct stat* info) { return traced_lstat(path, info); };
  }
  return REAL(glob)(pattern, flags | GLOB_ALTDIRFUNC, on_error, matches);
}
INTERPOSE_ALIAS(glob64, glob);

INTERPOSE(void, _exit, int status) {
  publish_all_outputs();
  record_libraries();
  ::syscall(SYS_exit_group, long{status});
}
INTERPOSE_ALIAS(_Exit, _exit);

}  // namespace archmux
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming,misc-use-internal-linkage)
