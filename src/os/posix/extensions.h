/* What POSIX lacks, and Linux and macOS each do in their own way. */
#pragma once

#include <stdio.h>
#include <sys/stat.h>

#include "os/descriptor.h"
#include "os/text_stream.h"

/* The name of a locale that knows the case of every Unicode character. */
extern const char lnx_unicode_locale_name[];

/* Sets the info's two times. */
void lnx_take_file_times(lnx_file_info *info, const struct stat *status);

/* Whether a path with that lstat stands for an open file and not for its name, as the path does
 * that /dev/stdout leads to. */
bool lnx_names_descriptor(const char *path, const struct stat *status);

/* Creates a file without a name in the folder, or gives -1 if the file system cannot. */
int lnx_open_unnamed(const char *folder, mode_t mode);
bool lnx_link_unnamed(int descriptor, const char *name);

/* Gives the open file the access control list of the file at path, in place of any that it has.
 * Returns false if there is one that it could not be given. has_group tells whether the two files
 * have the same group. */
bool lnx_copy_acl(const char *path, int descriptor, bool has_group);

/* Opens a stream whose writes go to lnx_text_stream_append. */
FILE *lnx_open_appending_stream(lnx_text_stream *t);
void lnx_text_stream_append(lnx_text_stream *t, const char *bytes, size_t count);

/* Asks for huge pages in a mapping, where the system has them. */
void lnx_pages_prefer_huge(void *data, size_t bytes);
