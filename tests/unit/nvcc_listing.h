#pragma once

#include <string>

namespace archmux {

// `nvcc --dryrun -MD -c k.cu` for sm_80 and sm_86 with TMPDIR=/t, less the flags that name no file.
inline const std::string kNvccListing = R"(#$ CICC_PATH=/cuda/nvvm/bin
#$ gcc -D__CUDA_ARCH__=800 -E -x c++ "k.cu" -o "/t/80.ii"
#$ gcc -D__CUDA_ARCH__=860 -E -x c++ "k.cu" -o "/t/86.ii"
#$ gcc -E -x c++ "k.cu" -o "/t/host.ii"
#$ -- Filter Dependencies -- > k.d
#$ cudafe++ --gen_c_file_name "/t/86.cpp" --stub_file_name "86.stub.c" --gen_module_id_file --module_id_file_name "/t/id" "/t/host.ii"
#$ "$CICC_PATH/cicc" -arch compute_80 --include_file_name "fatbin.c" --module_id_file_name "/t/id" --stub_file_name "/t/80.stub.c" "/t/80.ii" -o "/t/80.ptx"
#$ ptxas -arch=sm_80 "/t/80.ptx" -o "/t/80.cubin"
#$ "$CICC_PATH/cicc" -arch compute_86 --include_file_name "fatbin.c" --module_id_file_name "/t/id" --stub_file_name "/t/86.stub.c" "/t/86.ii" -o "/t/86.ptx"
#$ ptxas -arch=sm_86 "/t/86.ptx" -o "/t/86.cubin"
#$ fatbinary "--image3=kind=elf,sm=80,file=/t/80.cubin" "--image3=kind=elf,sm=86,file=/t/86.cubin" --embedded-fatbin="/t/fatbin.c"
#$ rm /t/fatbin
#$ gcc -c -x c++ -m64 "/t/86.cpp" -o "k.o"
)";

}  // namespace archmux
