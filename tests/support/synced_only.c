/* Preloaded into a daemon: each time its database or its log is synced, a copy is kept as
   FILE.synced. Putting the copies back discards every later write, as a power cut would. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static void keep(int descriptor) {
    char link[64], path[4096], partial[4200], kept[4200], block[65536];
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    ssize_t size = readlink(link, path, sizeof path - 1);
    if (size < 0) return;
    path[size] = 0;
    if (!strstr(path, "jobs.sqlite") || strstr(path, "-journal")) return;
    snprintf(partial, sizeof partial, "%s.partial", path);
    snprintf(kept, sizeof kept, "%s.synced", path);
    FILE *copy = fopen(partial, "wb");
    if (!copy) return;
    for (off_t at = 0; (size = pread(descriptor, block, sizeof block, at)) > 0; at += size)
        fwrite(block, 1, size, copy);
    fclose(copy);
    rename(partial, kept);
}

#define KEEPING(name) \
    int name(int descriptor) { \
        keep(descriptor); \
        return ((int (*)(int))dlsym(RTLD_NEXT, #name))(descriptor); \
    }
KEEPING(fsync)
KEEPING(fdatasync)
