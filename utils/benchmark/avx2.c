/* A library to preload, under which `cpuid` reports nothing beyond AVX2. Linux can make that
 * instruction fault, and the handler then answers in its place. */
#define _GNU_SOURCE
#include <asm/prctl.h>
#include <cpuid.h>
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { EAX, EBX, ECX, EDX };

/* In leaf 7: the kinds of AVX-512, GFNI and AMX. All of its subleaf 1, with VNNI, goes too. */
static const unsigned hidden[] = {[EBX] = 0xDC230000, [ECX] = 0x00005F42, [EDX] = 0x03C0010C};

static long allowCpuid(int isAllowed) { return syscall(SYS_arch_prctl, ARCH_SET_CPUID, isAllowed); }

static int setAction(int number, const struct sigaction *action, struct sigaction *old) {
  return ((__typeof__(&sigaction))dlsym(RTLD_NEXT, "sigaction"))(number, action, old);
}

static void answer(int number, siginfo_t *cause, void *context) {
  greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
  if (cause->si_code != SI_KERNEL || memcmp((void *)registers[REG_RIP], "\x0F\xA2", 2) != 0) {
    signal(number, SIG_DFL);
    raise(number);
    return;
  }
  unsigned leaf = registers[REG_RAX], subleaf = registers[REG_RCX], words[4];
  allowCpuid(1);
  __cpuid_count(leaf, subleaf, words[EAX], words[EBX], words[ECX], words[EDX]);
  allowCpuid(0);
  const int places[] = {[EAX] = REG_RAX, [EBX] = REG_RBX, [ECX] = REG_RCX, [EDX] = REG_RDX};
  for (int i = EAX; i <= EDX; ++i)
    registers[places[i]] = leaf != 7 ? words[i] : subleaf == 0 ? words[i] & ~hidden[i] : 0;
  registers[REG_RIP] += 2;
}

/* LLVM's tools would put their report of a crash in the place of the handler. */
int sigaction(int number, const struct sigaction *action, struct sigaction *old) {
  return setAction(number, number == SIGSEGV ? NULL : action, old);
}

__attribute__((constructor)) static void start(void) {
  setAction(SIGSEGV, &(struct sigaction){.sa_sigaction = answer, .sa_flags = SA_SIGINFO}, NULL);
  if (allowCpuid(0) != 0) {
    fputs("--avx2 needs a CPU with cpuid_fault among its flags in /proc/cpuinfo\n", stderr);
    _exit(1);
  }
}
