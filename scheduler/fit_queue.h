// An ordered queue that finds, in logarithmic time, the first entry whose memory requirement fits.
#pragma once

#include <algorithm>
#include <cstdint>
#include <ext/pb_ds/assoc_container.hpp>

namespace archmux {

// The minimum memory with which an entry can start any step, and with which it can start a request's first
// step.
struct MemoryRequirement {
  static constexpr int64_t kNever = INT64_MAX;

  int64_t any_step = kNever;
  int64_t first_step = kNever;

  MemoryRequirement merge_minimum(const MemoryRequirement& other) const {
    return {std::min(any_step, other.any_step), std::min(first_step, other.first_step)};
  }
};

template <typename Key, typename Item>
class FitQueue {
 public:
  void insert(const Key& key, MemoryRequirement requirement, Item item) {
    tree_.insert({key, {requirement, item}});
  }
  void erase(const Key& key) { tree_.erase(key); }

  bool empty() const { return tree_.empty(); }
  const Key& get_first_key() const { return tree_.begin()->first; }
  MemoryRequirement get_minimum_requirement() const {
    return empty() ? MemoryRequirement{} : tree_.node_begin().get_metadata();
  }

  // Returns the first item whose requirement of `kind` is at most `available_memory`, or null.
  const Item* find_first_fit(int64_t available_memory, int64_t MemoryRequirement::* kind) const {
    auto end = tree_.node_end();
    auto has_fit = [&](auto node) { return node != end && node.get_metadata().*kind <= available_memory; };
    for (auto node = tree_.node_begin(); has_fit(node);) {
      if (has_fit(node.get_l_child())) {
        node = node.get_l_child();
      } else if ((*node)->second.requirement.*kind <= available_memory) {
        return &(*node)->second.item;
      } else {
        node = node.get_r_child();
      }
    }
    return nullptr;
  }

 private:
  struct Entry {
    MemoryRequirement requirement;
    Item item;
  };

  // Stores each subtree's minimum requirement in its root node.
  template <typename ConstNode, typename Node, typename Compare, typename Allocator>
  struct SubtreeMinimum {
    using metadata_type = MemoryRequirement;

    void operator()(Node node, ConstNode end) const {
      MemoryRequirement minimum = (*node)->second.requirement;
      for (Node child : {node.get_l_child(), node.get_r_child()}) {
        if (child != end) minimum = minimum.merge_minimum(child.get_metadata());
      }
      const_cast<MemoryRequirement&>(node.get_metadata()) = minimum;
    }
  };

  __gnu_pbds::tree<Key, Entry, std::less<>, __gnu_pbds::rb_tree_tag, SubtreeMinimum> tree_;
};

}  // namespace archmux
