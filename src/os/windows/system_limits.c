#include "os/system_limits.h"

#include "os/windows/win32.h"

/* The mask is empty if the process runs in several groups, which have up to 64 cores each. */
size_t lnx_allowed_cores(void)
{
    DWORD_PTR allowed, all;
    if (GetProcessAffinityMask(GetCurrentProcess(), &allowed, &all) && allowed)
        return (size_t)__builtin_popcountll(allowed);
    return lnx_max(GetActiveProcessorCount(ALL_PROCESSOR_GROUPS), 1);
}

size_t lnx_allowed_memory(void)
{
    MEMORYSTATUSEX machine = {.dwLength = sizeof machine};
    size_t bytes = GlobalMemoryStatusEx(&machine) ? machine.ullTotalPhys : SIZE_MAX;
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION job;
    if (!QueryInformationJobObject(NULL, JobObjectExtendedLimitInformation, &job, sizeof job, NULL))
        return bytes;
    if (job.BasicLimitInformation.LimitFlags & JOB_OBJECT_LIMIT_JOB_MEMORY)
        bytes = lnx_min(bytes, job.JobMemoryLimit);
    if (job.BasicLimitInformation.LimitFlags & JOB_OBJECT_LIMIT_PROCESS_MEMORY)
        bytes = lnx_min(bytes, job.ProcessMemoryLimit);
    return bytes;
}

size_t lnx_reported_cache_bytes(void)
{
    SYSTEM_LOGICAL_PROCESSOR_INFORMATION parts[512]; /* Enough for the 64 cores of a group. */
    DWORD size = sizeof parts;
    if (!GetLogicalProcessorInformation(parts, &size))
        return 0;
    for (size_t i = 0; i < size / sizeof *parts; i++)
        if (parts[i].Relationship == RelationCache && parts[i].Cache.Level == 2)
            return parts[i].Cache.Size;
    return 0;
}
