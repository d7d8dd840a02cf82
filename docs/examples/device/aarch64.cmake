# A toolchain file for AArch64 Linux, with the clang and the sysroot of benday's own toolchain.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER clang)
set(CMAKE_C_COMPILER_TARGET aarch64-conda-linux-gnu)

# That sysroot has libc and libm but no libgcc, so the start-up files are named here.
set(startup $ENV{CONDA_PREFIX}/aarch64-conda-linux-gnu/sysroot/usr/lib64)
set(CMAKE_EXE_LINKER_FLAGS_INIT "-fuse-ld=lld -nostdlib ${startup}/Scrt1.o ${startup}/crti.o")
set(CMAKE_C_STANDARD_LIBRARIES "-lc ${startup}/crtn.o")
