#pragma once

// Marks a function of the kernel library as callable from outside it. Such a function takes only
// plain values, pointers and spans, because the two sides are built for different CPU levels.
#define LEARND_KERNEL __attribute__((visibility("default")))
