#include "toolchains/job.h"

namespace archmux {

Strings Job::get_paths(TypedPath::Role role) const {
  Strings found;
  for (const TypedPath& typed : paths) {
    if (typed.role == role) found.push_back(typed.path);
  }
  return found;
}

void Job::add_paths(TypedPath::Role role, const Strings& added) {
  for (const std::string& path : added) paths.push_back({role, path});
}

}  // namespace archmux
