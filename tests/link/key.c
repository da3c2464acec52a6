#include "link/crypto/key.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "unit.h"

#define HALF "000102030405060708090a0b0c0d0e0f"
#define REST "101112131415161718191a1b1c1d1e1f"
#define LINE "viaduct-key-1:" HALF REST
#define HOME "/mnt" /* a fresh tmpfs in each test, and the working directory */

static struct key_file file;
static uint8_t key[CRYPTO_KEY_BYTES];

static int set_up(void **state)
{
    (void)state;
    unsetenv("VIADUCT_KEY_FILE");
    unsetenv("XDG_CONFIG_HOME");
    return setenv("HOME", HOME, 1) || mount("home", HOME, "tmpfs", 0, NULL) || chdir(HOME);
}

static void save_bytes(const char *path, const void *bytes, size_t length, mode_t mode)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    assert_int_equal(write(fd, bytes, length), length);
    assert_return_code(fchmod(fd, mode), errno);
    close(fd);
}

static void save(const char *path, const char *text, mode_t mode)
{
    save_bytes(path, text, strlen(text), mode);
}

static void assert_loads(const char *path)
{
    memset(key, 0xff, sizeof key);
    if (key_load(path, key, &file) != 1)
        fail_msg("%s", file.reason);
    for (size_t i = 0; i < sizeof key; i++)
        assert_int_equal(key[i], i);
}

static void assert_refused(const char *path, int error, const char *cause)
{
    assert_int_equal(key_load(path, key, &file), error);
    if (!strstr(file.reason, cause) || strstr(file.reason, "0405060708"))
        fail_msg("'%s' should say '%s', and quote no key", file.reason, cause);
}

static void reads_a_key_however_it_was_saved(void **state)
{
    (void)state;
    static const char *const texts[] = {
        LINE "\n",
        LINE,
        LINE "\r\n",
        "\xef\xbb\xbf" LINE "\r",
        "\n\n \t" LINE "  \n\n",
        "viaduct-key-1: " HALF "\r\n    " REST "\r\n",
        "\xc2\xa0" LINE "\xe2\x80\x8b\n",
        "\"" LINE "\" \r\n",
        "\xe2\x80\x9c" LINE "\xe2\x80\x9d",
        "# the test cluster\r" LINE " # since May\n",
        "VIADUCT-KEY-1:000102030405060708090A0B0C0D0E0F101112131415161718191A1B1C1D1E1F",
    };
    for (size_t i = 0; i < COUNT(texts); i++) {
        save("key", texts[i], 0400);
        assert_loads("key");
    }

    static const char line[] = "\xff" LINE "\r\n";
    for (size_t big_endian = 0; big_endian < 2; big_endian++) {
        char utf16[2 * sizeof line - 2] = {'\xfe', '\xfe'};
        for (size_t i = 0; line[i]; i++)
            utf16[2 * i + big_endian] = line[i];
        save_bytes("key", utf16, sizeof utf16, 0600);
        assert_loads("key");
    }
}

static void names_what_is_wrong_with_the_text(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {" \n", "key file key is empty"},
        {HALF REST, "does not start with \"viaduct-key-1:\""},
        {"viaduct-key-2:" HALF REST, "newer Viaduct"},
        {"viaduct-key-1:" HALF "\n", "too short: it has 32 of 64 digits"},
        {"viaduct-key-1:" HALF "O" REST, "digit 33 is not hexadecimal"},
        {LINE "0", "goes on after"},
        {LINE "\n" LINE, "more than one key"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        save("key", cases[i][0], 0600);
        assert_refused("key", -EINVAL, cases[i][1]);
    }
    assert_return_code(truncate("key", 1L << 40), errno);
    assert_refused("key", -EFBIG, "bytes long");
}

static void refuses_what_is_not_a_private_file(void **state)
{
    (void)state;
    assert_refused("absent", -ENOENT, "absent cannot be opened: No such file");
    assert_refused(HOME, -EINVAL, "is a directory");
    assert_refused(LINE, -ENOENT, "looks like a key");
    assert_refused(" \"" LINE "\"", -ENOENT, "looks like a key");
    assert_refused(HALF " " REST, -ENOENT, "looks like a key");
    assert_refused("VIADUCT-KEY-1:0405060708", -ENOENT, "looks like a key");
    save(HALF REST, LINE, 0600); /* containers' paths have such names */
    assert_loads(HALF REST);
    assert_return_code(mkfifo("pipe", 0600), errno);
    assert_refused("pipe", -EINVAL, "not a regular file");
    save("key", LINE, 0604);
    assert_refused("key", -EACCES, "can be read by other users (mode 0604): run `chmod 600`");
    save("key", LINE, 0640);
    assert_refused("key", -EACCES, "can be read");
    save("key", LINE, 0620);
    assert_refused("key", -EACCES, "can be changed");

    char long_name[2 * PATH_MAX] = "";
    memset(long_name, 'x', sizeof long_name - 1);
    assert_refused(long_name, -ENAMETOOLONG, "too long");
}

static void reads_a_kubernetes_secret(void **state)
{
    (void)state;
    assert_false(mkdir("..2027_01_01", 0755) || symlink("..2027_01_01", "..data") || symlink("..data/key", "key"));
    save("..data/key", LINE, 0644);
    save("..data/for-group", LINE, 0440);
    assert_refused("key", -EACCES, "other users");
    assert_return_code(mount(NULL, HOME, NULL, MS_REMOUNT | MS_BIND | MS_RDONLY, NULL), errno);
    assert_loads("key");
    assert_loads("..data/for-group");
}

static void looks_in_the_right_places(void **state)
{
    (void)state;
    assert_int_equal(key_load(NULL, key, &file), 0);
    assert_string_equal(file.path, HOME "/.config/viaduct/key");
    setenv("XDG_CONFIG_HOME", "relative", 1);
    setenv("VIADUCT_KEY_FILE", "", 1);
    assert_int_equal(key_load("", key, &file), 0);
    assert_string_equal(file.path, HOME "/.config/viaduct/key");
    unsetenv("HOME");
    assert_int_equal(key_load(NULL, key, &file), 0);
    assert_int_equal(key_create(NULL, &file), -ENOENT);

    setenv("XDG_CONFIG_HOME", HOME, 1);
    assert_false(mkdir("viaduct", 0700) || symlink("../default", "viaduct/key"));
    assert_refused(NULL, -ENOENT, HOME "/viaduct/key cannot be opened");
    save("default", LINE, 0600);
    assert_loads(NULL);

    setenv("HOME", HOME, 1);
    setenv("VIADUCT_KEY_FILE", "~/named", 1);
    assert_refused(NULL, -ENOENT, HOME "/named cannot be opened");
    assert_loads("default");
}

static void a_locked_folder_of_our_own_is_an_error(void **state)
{
    (void)state;
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct all[2], none[2];
    assert_false(key_create(NULL, &file) || chmod(".config/viaduct", 0600) || syscall(SYS_capget, &header, all));
    memcpy(none, all, sizeof none);
    none[0].effective = 0;
    assert_false(syscall(SYS_capset, &header, none));
    int result = key_load(NULL, key, &file);
    assert_false(syscall(SYS_capset, &header, all));
    assert_int_equal(result, -EACCES);
}

static void creates_private_keys_and_overwrites_none(void **state)
{
    (void)state;
    struct stat status;
    uint8_t first[CRYPTO_KEY_BYTES];
    mode_t mask = umask(0);
    assert_int_equal(key_create(NULL, &file), 0);
    umask(mask);
    assert_return_code(stat(".config/viaduct", &status), errno);
    assert_int_equal(status.st_mode & ALLPERMS, 0700);
    assert_return_code(stat(".config/viaduct/key", &status), errno);
    assert_int_equal(status.st_mode & ALLPERMS, 0600);
    assert_int_equal(key_load(NULL, first, &file), 1);

    assert_int_equal(key_create(NULL, &file), -EEXIST);
    assert_int_equal(key_load(NULL, key, &file), 1);
    assert_memory_equal(key, first, sizeof key);
    assert_return_code(symlink("elsewhere", "link"), errno);
    assert_int_equal(key_create("link", &file), -EEXIST);
    assert_int_equal(key_create("no/such/directory", &file), -ENOENT);

    assert_int_equal(key_create("second", &file), 0);
    assert_int_equal(key_load("second", key, &file), 1);
    assert_memory_not_equal(key, first, sizeof key);
}

static void a_full_disk_leaves_no_half_key(void **state)
{
    (void)state;
    assert_false(mount("small", HOME, "tmpfs", 0, "nr_blocks=1") || chdir(HOME));
    save("filler", "x", 0600);
    assert_int_equal(key_create("key", &file), -ENOSPC);
    assert_int_equal(access("key", F_OK), -1);
}

int main(int argc, char **argv)
{
    enter_namespaces(argc, argv);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(reads_a_key_however_it_was_saved, set_up),
        cmocka_unit_test_setup(names_what_is_wrong_with_the_text, set_up),
        cmocka_unit_test_setup(refuses_what_is_not_a_private_file, set_up),
        cmocka_unit_test_setup(reads_a_kubernetes_secret, set_up),
        cmocka_unit_test_setup(looks_in_the_right_places, set_up),
        cmocka_unit_test_setup(a_locked_folder_of_our_own_is_an_error, set_up),
        cmocka_unit_test_setup(creates_private_keys_and_overwrites_none, set_up),
        cmocka_unit_test_setup(a_full_disk_leaves_no_half_key, set_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
