// Empty: ../clang_runtime.h, which the command line includes, has the declarations.
