/* A program that loads libibverbs, librdmacm or libefa by itself gets this library. dlopen_entry.S is the way in. */
#include <dlfcn.h>
#include <stdbool.h>
#include <string.h>

/* Replaces *path if it names one of those, and returns the dlopen() to go on to. */
void *dlopen_redirect(const char **path);

static bool is_library(const char *file, const char *name)
{
    size_t length = strlen(name);
    return !strncmp(file, name, length) && (file[length] == '\0' || file[length] == '.');
}

void *dlopen_redirect(const char **path)
{
    const char *file = *path ? basename(*path) : "";
    Dl_info self;
    if ((is_library(file, "libibverbs.so") || is_library(file, "librdmacm.so") || is_library(file, "libefa.so")) &&
        dladdr(dlopen_redirect, &self))
        *path = self.dli_fname;
    return dlsym(RTLD_NEXT, "dlopen");
}
