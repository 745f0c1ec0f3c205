#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv) {
  for (int count = 1; count <= 2; count++) {
    void *handle = dlopen(argv[argc - 1], RTLD_NOW);
    if (!handle) return 1;
    ((void (*)(int))dlsym(handle, "library"))(count);
    dlclose(handle);
  }
  /* The library's fork handler must have gone with it. */
  int status;
  if (fork() == 0) _exit(0);
  wait(&status);
  return status != 0;
}
