archmux_library(archmux_scheduler remote.cc scheduler.cc scope.cc fair_share.cc)
