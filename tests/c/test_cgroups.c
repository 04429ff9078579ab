/* The cores and memory that a cgroup allows. */
#include <sys/stat.h>

#include "check.h"
#include "os/linux/system_limits.h"

static void write_file(const char *path, const char *text)
{
    FILE *file = fopen(path, "w");
    CHECK(file && fputs(text, file) >= 0 && fclose(file) == 0, "cannot write %s", path);
}

int main(void)
{
    mkdir("cgroups", 0777);
    mkdir("cgroups/pod", 0777);
    mkdir("cgroups/pod/app", 0777);
    write_file("cgroups/membership", "0::/pod/app\n");
    write_file("cgroups/pod/app/cpu.max", "max 100000\n");
    write_file("cgroups/pod/cpu.max", "250000 100000\n");
    CHECK(lnx_cgroup_quota("cpu", "cgroups/membership", "cgroups") == 3,
          "an ancestor's quota counts");
    write_file("cgroups/pod/cpu.max", "max 100000\n");
    CHECK(lnx_cgroup_quota("cpu", "cgroups/membership", "cgroups") == SIZE_MAX,
          "there is no quota");

    mkdir("cgroups/cpu,cpuacct", 0777);
    write_file("cgroups/membership", "4:cpu,cpuacct:/\n");
    write_file("cgroups/cpu,cpuacct/cpu.cfs_quota_us", "50000\n");
    write_file("cgroups/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
    CHECK(lnx_cgroup_quota("cpu", "cgroups/membership", "cgroups") == 1, "version 1 counts too");
    write_file("cgroups/membership", "5:cpuset:/\n4:cpuacct,cpu:/docker/1f\n");
    CHECK(lnx_cgroup_quota("cpu", "cgroups/membership", "cgroups") == 1,
          "the controllers may be listed in another order than their folder's");
    write_file("cgroups/membership", "5:cpuset:/\n");
    CHECK(lnx_cgroup_quota("cpu", "cgroups/membership", "cgroups") == SIZE_MAX,
          "cpuset is not cpu");

    write_file("cgroups/membership", "0::/pod/app\n");
    write_file("cgroups/pod/app/memory.max", "max\n");
    write_file("cgroups/pod/memory.max", "4096000\n");
    CHECK(lnx_cgroup_quota("memory", "cgroups/membership", "cgroups") == 4096000, "memory counts");
    return 0;
}
