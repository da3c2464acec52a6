/* Capturing a NIC's traffic as RoCE v2 packets, in a file that Wireshark reads.
 *
 * A NIC captures if, when it opens, via_capture_start() has named a file, or else $VIADUCT_CAPTURE does. It adds to
 * what the file holds, so any number of NICs and processes can share one. docs/capture.md is the guide, and the
 * conventions of viaduct.h apply. */
#ifndef VIADUCT_CAPTURE_H
#define VIADUCT_CAPTURE_H

#include <viaduct.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* Has the NICs that this process opens from now on capture their traffic in a file. A `path` of NULL ends that for
 * later NICs. The file starts afresh, unless a NIC is writing to it. It holds data and keys in the clear, so only its
 * owner can read it.
 *
 *   -ELOOP  `path` is a symbolic link.
 *   -EPERM  The file is another user's, has a second hard link, or is not a plain file. */
int via_capture_start(const char *path);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
