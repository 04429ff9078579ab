#include "os/linux/system_limits.h"

#include <dirent.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "os/system_limits.h"

/* Reads up to two numbers from a control file. One that is missing, or "max", is left as 0. */
static void read_numbers(const char *folder, const char *name, long long numbers[2])
{
    char path[PATH_MAX + 32], text[64] = "";
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (file) {
        if (!fgets(text, sizeof text, file))
            text[0] = '\0';
        fclose(file);
    }
    char *rest;
    numbers[0] = strtoll(text, &rest, 10);
    numbers[1] = strtoll(rest, NULL, 10);
}

static size_t cpu_quota(const char *folder, bool unified)
{
    long long quota[2], period[2];
    read_numbers(folder, unified ? "cpu.max" : "cpu.cfs_quota_us", quota);
    if (!unified) {
        read_numbers(folder, "cpu.cfs_period_us", period);
        quota[1] = period[0];
    }
    if (quota[0] <= 0 || quota[1] <= 0)
        return SIZE_MAX;
    return lnx_divide_up((size_t)quota[0], (size_t)quota[1]);
}

static size_t memory_quota(const char *folder, bool unified)
{
    long long quota[2];
    read_numbers(folder, unified ? "memory.max" : "memory.limit_in_bytes", quota);
    return quota[0] > 0 ? (size_t)quota[0] : SIZE_MAX;
}

/* The tightest quota of a group and its ancestors. controllers is "" for cgroup version 2. */
static size_t hierarchy_quota(const char *controller, const char *root, const char *controllers,
                              const char *group)
{
    bool of_cpu = strcmp(controller, "cpu") == 0;
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s/%s/%s", root, controllers, group);
    size_t quota = SIZE_MAX;
    for (char *end = folder + strlen(folder); end && end > folder + strlen(root);
         end = strrchr(folder, '/')) {
        *end = '\0';
        quota = lnx_min(quota, (of_cpu ? cpu_quota : memory_quota)(folder, *controllers == '\0'));
    }
    return quota;
}

/* Whether the name is in a comma-separated list. */
static bool is_listed(const char *name, const char *list)
{
    size_t length = strcspn(list, ",");
    return (length == strlen(name) && strncmp(list, name, length) == 0) ||
           (list[length] && is_listed(name, list + length + 1));
}

/* A folder of version 1 is named for its controllers, but not always in the kernel's order. */
static size_t version1_quota(const char *controller, const char *root, const char *group)
{
    size_t quota = SIZE_MAX;
    DIR *folders = opendir(root);
    if (!folders)
        return quota;
    for (const struct dirent *folder; (folder = readdir(folders));)
        if (is_listed(controller, folder->d_name))
            quota = lnx_min(quota, hierarchy_quota(controller, root, folder->d_name, group));
    closedir(folders);
    return quota;
}

size_t lnx_cgroup_quota(const char *controller, const char *membership, const char *root)
{
    FILE *file = fopen(membership, "re");
    if (!file)
        return SIZE_MAX;
    size_t quota = SIZE_MAX;
    char line[PATH_MAX / 2];
    while (fgets(line, sizeof line, file)) { /* ID:CONTROLLERS:PATH. Version 2 lists none. */
        char *rest = line;
        strsep(&rest, ":");
        const char *controllers = strsep(&rest, ":"), *group = strsep(&rest, "\n");
        if (group && *controllers == '\0')
            quota = lnx_min(quota, hierarchy_quota(controller, root, "", group));
        else if (group && is_listed(controller, controllers))
            quota = lnx_min(quota, version1_quota(controller, root, group));
    }
    fclose(file);
    return quota;
}

static size_t own_quota(const char *controller)
{
    return lnx_cgroup_quota(controller, "/proc/self/cgroup", "/sys/fs/cgroup");
}

size_t lnx_allowed_memory(void)
{
    return lnx_min(lnx_times((size_t)sysconf(_SC_PHYS_PAGES), (size_t)sysconf(_SC_PAGESIZE)),
                   own_quota("memory"));
}

size_t lnx_allowed_cores(void)
{
    cpu_set_t allowed;
    const long cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                           ? CPU_COUNT(&allowed)
                           : sysconf(_SC_NPROCESSORS_ONLN);
    return lnx_min(cores > 0 ? (size_t)cores : 1, own_quota("cpu"));
}

/* musl's sysconf does not know the caches, and glibc's only does on x86. */
size_t lnx_reported_cache_bytes(void)
{
#ifdef _SC_LEVEL2_CACHE_SIZE
    const long bytes = sysconf(_SC_LEVEL2_CACHE_SIZE);
    if (bytes > 0)
        return (size_t)bytes;
#endif
    long long kilobytes[2];
    read_numbers("/sys/devices/system/cpu/cpu0/cache/index2", "size", kilobytes);
    return (size_t)kilobytes[0] << 10;
}
