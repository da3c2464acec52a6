/* Capture: a NIC's traffic as RoCE v2 packets, in a file that Wireshark reads. See docs/capture.md.
 *
 * A NIC captures if, when it opens, via_capture_start() has named a file, or else $VIADUCT_CAPTURE does. It adds to
 * what is there, so any number of NICs and processes can share the file. */
#ifndef VIADUCT_CAPTURE_H
#define VIADUCT_CAPTURE_H

#include <viaduct.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* Has the NICs that this process opens from now on write to `path`; NULL ends that. The file starts afresh, unless a
 * NIC is writing to it, and only its owner can read it. -ELOOP for a symbolic link; -EPERM for another user's file, one
 * with several names, or anything but a plain file. */
int via_capture_start(const char *path);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
