#include "preloadable.h"

#include <elf.h>
#include <err.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "program.h"
#include "text.h"

enum { FIRST_LINE_MAX = 256, INTERPRETERS_MAX = 5 }; /* the kernel's limits on scripts */

static bool read_at(int fd, void *bytes, size_t size, uint64_t offset)
{
    return pread(fd, bytes, size, (off_t)offset) == (ssize_t)size;
}

/* If the file is a script, replaces `path` by its interpreter, looking through `env NAME`. */
static bool follow_script(int fd, char path[PATH_MAX])
{
    char line[FIRST_LINE_MAX + 1] = "", *rest;
    if (pread(fd, line, FIRST_LINE_MAX, 0) < 2 || strncmp(line, "#!", 2))
        return false;
    line[strcspn(line, "\n")] = '\0';
    const char *interpreter = strtok_r(line + 2, " \t", &rest);
    if (!interpreter)
        return false;
    const char *argument = strtok_r(NULL, " \t", &rest);
    if (!argument || strcmp(basename(interpreter), "env") || !find_file(argument, X_OK, path))
        snprintf(path, PATH_MAX, "%s", interpreter);
    return true;
}

static bool has_soname(int fd, const Elf64_Phdr *dynamic)
{
    Elf64_Dyn entry;
    for (uint64_t at = dynamic->p_offset; read_at(fd, &entry, sizeof entry, at) && entry.d_tag; at += sizeof entry)
        if (entry.d_tag == DT_SONAME)
            return true;
    return false;
}

static const char *format_obstacle(int fd)
{
    Elf64_Ehdr header;
    if (!read_at(fd, &header, sizeof header, 0) || memcmp(header.e_ident, ELFMAG, SELFMAG))
        return NULL;
    if (header.e_ident[EI_CLASS] != ELFCLASS64)
        return "is a 32-bit program";
    for (unsigned i = 0; i < header.e_phnum; i++) {
        Elf64_Phdr segment;
        if (!read_at(fd, &segment, sizeof segment, header.e_phoff + i * sizeof segment))
            return NULL;
        /* The dynamic loader, run as a program, has no interpreter but does have a library's name. */
        if (segment.p_type == PT_INTERP || (segment.p_type == PT_DYNAMIC && has_soname(fd, &segment)))
            return NULL;
    }
    return "is statically linked";
}

/* The loader ignores LD_PRELOAD in a program that gains privileges by starting. */
static const char *privilege_obstacle(const char *path)
{
    struct stat file;
    if (stat(path, &file))
        return NULL;
    if (file.st_mode & S_ISUID && file.st_uid != getuid())
        return "is setuid";
    if (file.st_mode & S_ISGID && file.st_mode & S_IXGRP && file.st_gid != getgid())
        return "is setgid";
    return getuid() && getxattr(path, "security.capability", NULL, 0) > 0 ? "has file capabilities" : NULL;
}

void warn_unless_preloadable(const char *program)
{
    char path[PATH_MAX];
    if (!find_file(program, X_OK, path))
        return;
    for (int depth = 0; depth <= INTERPRETERS_MAX && is_file(path, X_OK); depth++) {
        int fd = open(path, O_RDONLY | O_CLOEXEC); /* may fail: a program need not be readable */
        bool is_script = fd >= 0 && follow_script(fd, path);
        const char *obstacle = fd >= 0 && !is_script ? format_obstacle(fd) : NULL;
        if (fd >= 0)
            close(fd);
        if (is_script)
            continue;
        if (!obstacle)
            obstacle = privilege_obstacle(path);
        if (obstacle)
            warnx("%s%s %s, so Viaduct cannot reach it: it will not see the device", depth ? "the interpreter " : "",
                  printable(path), obstacle);
        return;
    }
}
