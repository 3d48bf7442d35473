/* A directory behind a cluster's latency: each request that reaches it waits, and is counted.
 *
 *     slow_fs BACKING MOUNT_POINT MICROSECONDS
 *
 * The kernel keeps names, attributes and data for a minute, and gathers writes, as the clients of
 * Lustre and NFS do. Requests are served side by side. Once it is unmounted, it prints how many
 * were for metadata and how many for data.
 */
#define FUSE_USE_VERSION 312
#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fuse.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

typedef struct fuse_file_info File;

static atomic_long metadata_requests, data_requests;
static useconds_t delay;
static const char *backing_directory;

static void wait_for(atomic_long *count) {
    ++*count;
    usleep(delay);
}

/* The process works in the backing directory. */
static const char *backing(const char *path) { return path[1] ? path + 1 : "."; }

static int status_of(long result) { return result < 0 ? -errno : (int)result; }

#define METADATA(call) (wait_for(&metadata_requests), status_of(call))
#define DATA(call) (wait_for(&data_requests), status_of(call))

/* libfuse asks for the attributes of what it has just made or changed. A server sends them with
 * its answer, so that is no request of its own. */
static _Thread_local int has_just_changed;
#define CHANGE(call) (has_just_changed = 1, METADATA(call))

static int on_getattr(const char *path, struct stat *status, File *file) {
    if (!has_just_changed) wait_for(&metadata_requests);
    has_just_changed = 0;
    return status_of(file ? fstat(file->fh, status) : lstat(backing(path), status));
}

static int on_readlink(const char *path, char *target, size_t size) {
    int length = METADATA(readlink(backing(path), target, size - 1));
    if (length < 0) return length;
    target[length] = 0;
    return 0;
}

static int on_readdir(const char *path, void *listing, fuse_fill_dir_t add, off_t offset,
                      File *file, enum fuse_readdir_flags flags) {
    wait_for(&metadata_requests);
    DIR *directory = opendir(backing(path));
    if (!directory) return -errno;
    for (struct dirent *entry; (entry = readdir(directory));) {
        struct stat status = {.st_ino = entry->d_ino, .st_mode = DTTOIF(entry->d_type)};
        add(listing, entry->d_name, &status, 0, 0);
    }
    return closedir(directory);
}

static int open_with(const char *path, mode_t mode, File *file) {
    /* The kernel appends by itself, and reads pages that it fills only in part. */
    int flags = file->flags & ~O_APPEND;
    if ((flags & O_ACCMODE) == O_WRONLY) flags = (flags & ~O_ACCMODE) | O_RDWR;
    int descriptor = METADATA(open(backing(path), flags, mode));
    file->fh = descriptor;
    return descriptor < 0 ? descriptor : 0;
}

static int on_open(const char *path, File *file) { return open_with(path, 0, file); }

static int on_create(const char *path, mode_t mode, File *file) {
    has_just_changed = 1;
    return open_with(path, mode, file);
}

static int on_release(const char *path, File *file) { return close(file->fh); }

static int on_read(const char *path, char *bytes, size_t size, off_t offset, File *file) {
    return DATA(pread(file->fh, bytes, size, offset));
}

static int on_write(const char *path, const char *bytes, size_t size, off_t offset, File *file) {
    return DATA(pwrite(file->fh, bytes, size, offset));
}

static int on_mkdir(const char *path, mode_t mode) { return CHANGE(mkdir(backing(path), mode)); }
static int on_unlink(const char *path) { return METADATA(unlink(backing(path))); }
static int on_rmdir(const char *path) { return METADATA(rmdir(backing(path))); }
static int on_link(const char *old, const char *new) {
    return CHANGE(link(backing(old), backing(new)));
}
static int on_symlink(const char *target, const char *path) {
    return CHANGE(symlink(target, backing(path)));
}
static int on_rename(const char *old, const char *new, unsigned flags) {
    return METADATA(renameat2(AT_FDCWD, backing(old), AT_FDCWD, backing(new), flags));
}
static int on_chmod(const char *path, mode_t mode, File *file) {
    return CHANGE(file ? fchmod(file->fh, mode) : chmod(backing(path), mode));
}
static int on_truncate(const char *path, off_t size, File *file) {
    return CHANGE(file ? ftruncate(file->fh, size) : truncate(backing(path), size));
}
static int on_utimens(const char *path, const struct timespec times[2], File *file) {
    if (file) return CHANGE(futimens(file->fh, times));
    return CHANGE(utimensat(AT_FDCWD, backing(path), times, AT_SYMLINK_NOFOLLOW));
}
static int on_statfs(const char *path, struct statvfs *status) {
    return METADATA(statvfs(".", status));
}

static void *on_init(struct fuse_conn_info *connection, struct fuse_config *settings) {
    /* libfuse has just changed to the root directory, as it does even in the foreground. */
    if (chdir(backing_directory)) exit(2);
    connection->want |= FUSE_CAP_WRITEBACK_CACHE | FUSE_CAP_CACHE_SYMLINKS;
    connection->want &= ~(FUSE_CAP_READDIRPLUS | FUSE_CAP_AUTO_INVAL_DATA);
    settings->use_ino = settings->kernel_cache = 1;
    settings->entry_timeout = settings->attr_timeout = settings->negative_timeout = 60;
    return NULL;
}

int main(int count, char **words) {
    static const struct fuse_operations operations = {
        .init = on_init, .getattr = on_getattr, .readlink = on_readlink, .readdir = on_readdir,
        .open = on_open, .create = on_create, .release = on_release, .read = on_read,
        .write = on_write, .mkdir = on_mkdir, .unlink = on_unlink, .rmdir = on_rmdir,
        .link = on_link, .symlink = on_symlink, .rename = on_rename, .chmod = on_chmod,
        .truncate = on_truncate, .utimens = on_utimens, .statfs = on_statfs,
    };
    struct rlimit files;
    if (count != 4 || getrlimit(RLIMIT_NOFILE, &files)) return 2;
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
    umask(0);
    backing_directory = words[1];
    delay = atoi(words[3]);
    char *options[] = {words[0], words[2], "-f", "-o", "max_threads=64,allow_other"};
    int status = fuse_main(5, options, &operations, NULL);
    printf("%ld %ld\n", (long)metadata_requests, (long)data_requests);
    return status;
}
