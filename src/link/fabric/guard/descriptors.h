#ifndef VIADUCT_FABRIC_DESCRIPTORS_H
#define VIADUCT_FABRIC_DESCRIPTORS_H

#define EXPORTED __attribute__((visibility("default")))

void descriptors_abandon(void);

#endif
