#pragma once

#include "client/drivers/compilation.h"
#include "client/drivers/nvcc_predictions.h"
#include "toolchains/nvcc/options.h"

namespace archmux {

std::unique_ptr<Compilation> make_nvcc_compilation(const DryRun& dry_run, nvcc::Listing listing,
                                                   nvcc::DepfileOptions depfile_options,
                                                   std::optional<ModuleIdPredictor> predictor);

}  // namespace archmux
