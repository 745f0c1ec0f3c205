/* Does some work, then makes saving the profile hard in the way that the argument names. */
#include "work.h"
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

int main(int argc, char **argv) {
  const char *hazard = argc > 1 ? argv[1] : "";
  work(4);
  if (strcmp(hazard, "chdir") == 0) return chdir("elsewhere");
  if (strcmp(hazard, "full") == 0) signal(SIGXFSZ, SIG_IGN);
  if (strcmp(hazard, "full") == 0 || strcmp(hazard, "killed") == 0) {
    /* The kernel signals a process that writes past its hundredth byte. */
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){100, 100});
  }
  return 0;
}
