/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A run's notes are plain lines, and reports recognize some of them by these phrases. Sessions
 * store the phrases, so when the recorder's wording changes, the old phrase must stay here too.
 */
#ifndef OP_STORE_NOTES_H
#define OP_STORE_NOTES_H

#define OP_NOTE_NO_KERNEL "the kernel is not sampled"
#define OP_NOTE_NO_KERNEL_FORMERLY "time in the kernel is left out"
#define OP_NOTE_SMALL_COPIES "the limit on locked memory"
#define OP_NOTE_THROTTLED "the kernel throttled"
#define OP_NOTE_LOST_TRACK "processes started or mapped code faster than that could be followed"
/* The command did not do all of its work. */
#define OP_NOTE_DIED "the command died of signal"
#define OP_NOTE_TIME_UP "the command was still running when --duration ended"
/* For a multiplexed event: that it ran long enough to be scaled, or that it hardly ran. */
#define OP_NOTE_SCALED "its weights are scaled to the whole"
#define OP_NOTE_STARVED "it has next to no samples"
/* What is said of a perf.data file as a whole, and that it lacks an unknown part of its samples. */
#define OP_NOTE_PERF_DATA "perf's recording"
#define OP_NOTE_ENDS_EARLY "may end before the run did"
/* The end of each note on an image of a perf.data file that was not found. */
#define OP_NOTE_ABSENT "name its sysroot with --root"

#endif
