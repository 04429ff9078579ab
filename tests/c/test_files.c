/* Writing over a file that is open, and reading what it held. */
#include "check.h"
#include "lonnx/tools.h"
#include "os/file.h"
#include "os/output.h"

#define REQUIRE(call) CHECK((call) == LNX_OK, "%s", error.message)

static lnx_error error;

/* A stream in text mode would change both. */
static const char old[] = "old\n\x1A", new[] = "newer\r\n";

static void check_contents(const lnx_file *file, const char *text)
{
    REQUIRE(lnx_file_load(file, file->bytes, NULL, NULL, &error));
    CHECK(file->bytes.size == strlen(text) && memcmp(file->bytes.data, text, strlen(text)) == 0,
          "the file does not hold %s", text);
}

static lnx_status fail_halfway(FILE *stream, const void *argument, lnx_error *unused)
{
    (void)argument, (void)unused;
    fputs("half", stream);
    return LNX_CANCELLED;
}

static void test_replacing(lnx_access access)
{
    const char *path = scratch_path("file");
    lnx_file before, after;
    REQUIRE(lnx_write_file(path, old, strlen(old), &error));
    REQUIRE(lnx_file_open(&before, path, access, &error));
    REQUIRE(lnx_write_file(path, new, strlen(new), &error));
    CHECK(lnx_write_outputs(&(lnx_output){path, fail_halfway}, 1, &error), "no failure");
    REQUIRE(lnx_file_open(&after, path, access, &error));
    check_contents(&before, old);
    check_contents(&after, new);
    CHECK(lnx_path_leads_to(path, after.info.id) && !lnx_path_leads_to(path, before.info.id),
          "the two files are not told apart");
    lnx_file_close(&before);
    lnx_file_close(&after);
}

static void test_folder(void)
{
    lnx_file file;
    CHECK(lnx_file_open(&file, scratch_path("."), LNX_READ, &error) &&
              strstr(error.message, "a folder"),
          "%s", error.message);
    lnx_file_close(&file);
    CHECK(lnx_write_file(scratch_path("."), old, 1, &error), "a folder was written over");
}

int main(void)
{
    test_replacing(LNX_READ);
    test_replacing(LNX_MAPPED);
    test_folder();
    return 0;
}
