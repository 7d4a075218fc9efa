// Reuses descriptor numbers by each way to open one. With an argument, also uses two closed descriptors.
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

int main(int argument_count, char **arguments) {
  struct stat status;
  int ends[2];
  mkdir("data", 0700);
  int descriptor = open("data/a.txt", O_CREAT | O_RDWR | O_TRUNC, 0600);
  lseek(descriptor, 0x100000001, SEEK_SET);
  pwrite(descriptor, "abc", 3, 4);
  ftruncate(descriptor, 5);
  close(dup(descriptor));
  close(fcntl(descriptor, F_DUPFD, 0));
  close(descriptor);
  pipe(ends);
  close(ends[1]);
  close(ends[0]);
  rename("data/a.txt", "data/b.txt");
  open("missing", O_RDONLY);
  descriptor = open("data", O_RDONLY | O_DIRECTORY);
  close(descriptor);
  unlinkat(descriptor, "/data/b.txt", 0);
  if (argument_count > 1) {
    fstat(descriptor, &status);
    unlinkat(descriptor, "b.txt", 0);
  }
}
