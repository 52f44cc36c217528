#pragma once

#include "client/executor/executor.h"

namespace archmux {

// Answers each job with a function of the test, and starts no compiler.
class FakeExecutor final : public Executor {
 public:
  using Handler = std::function<JobResult(const Job&, const ExecutionOptions&)>;

  explicit FakeExecutor(Handler handler) : handler_(std::move(handler)) {}

  JobResult execute(const Job& job, const ExecutionOptions& options) override {
    return handler_(job, options);
  }

 private:
  Handler handler_;
};

}  // namespace archmux
