/* Forks as many children as the argument says, which all end at once. */
#include "work.h"
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv) {
  int gate[2];
  char byte;
  if (argc != 2 || pipe(gate)) return 1;
  work(1);
  for (int children = atoi(argv[1]); children > 0; children--) {
    if (fork() == 0) {
      work(2);
      close(gate[1]);
      exit(read(gate[0], &byte, 1));
    }
  }
  close(gate[1]);
  while (wait(0) > 0) {}
  work(3);
  return 0;
}
