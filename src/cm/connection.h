/* Calls that belong to a queue pair, which they move through its states. */
#pragma once

#include "call.h"

void connection_begin(struct via_call *call);
/* The call has ended. The queue pair fails too: at once, or from the call's timer. */
void connection_lost(struct via_call *call);
void connection_run_timer(struct via_call *call);
/* A message has found no receive. */
void connection_note_no_receive(struct via_qp *qp);
/* Hangs up, if the queue pair has a call. */
void connection_end(struct via_qp *qp);
/* Ends an attempt that is under way. */
void dial_abort(struct via_qp *qp);
void dial_discard(struct via_qp *qp);
