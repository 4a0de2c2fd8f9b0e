/* The soak's plugin. Its tool TOOL answers with its edition, its process and the call's serial, and
 * records each run in the file LEDGER, which outlasts the worker: two bytes for each serial. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "bx_plugin.h"

static struct { uint8_t starts, cancellations; } *ledger;

static int32_t answer(const BxCall *call, const char *json) {
    return call->host_call(call->host, BX_RESULT, (BxStr){json, strlen(json)}, NULL);
}

static int32_t describe(const BxCall *call) {
    int file = open(LEDGER, O_RDWR);
    ledger = mmap(NULL, lseek(file, 0, SEEK_END), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    if (ledger == MAP_FAILED) return 1;
    return answer(call, "{\"tools\": [{\"name\": \"" TOOL "\", \"inputSchema\": {\"type\": \"object\"}}]}");
}

const BxToolDefinition TOOL_DEFINITION = {BX_MAGIC, BX_ABI_MAJOR, BX_ABI_MINOR, describe, NULL};

/* The soak sends every argument, so a missing one is a fault that deserves the crash. */
static long argument(const BxCall *call, const char *key) {
    return atol((char *)memmem(call->request.ptr, call->request.len, key, strlen(key)) + strlen(key));
}

int32_t handle(const BxCall *call) {
    long serial = argument(call, "\"serial\":");
    __atomic_fetch_add(&ledger[serial].starts, 1, __ATOMIC_SEQ_CST);
    for (long left = argument(call, "\"nap_ms\":"); left > 0; left--) {
        if (call->host_call(call->host, BX_IS_CANCELLED, (BxStr){"", 0}, NULL) == 1) {
            __atomic_fetch_add(&ledger[serial].cancellations, 1, __ATOMIC_SEQ_CST);
            break;
        }
        usleep(1000);
    }
    char result[128];
    snprintf(result, sizeof result, "{\"content\": [{\"type\": \"text\", \"text\": \"EDITION-0000 %d %ld\"}]}",
             getpid(), serial);
    return answer(call, result);
}
