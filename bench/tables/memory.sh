# shellcheck shell=bash
# What it costs to follow a program's memory.

# Churn does nothing but free and allocate blocks of up to 1 KiB, and tree replaces words in a dictionary. Once anything
# is registered, free() takes about 1 ns longer, to see whether the heap has shrunk; in a thread's own heap, 2 ns.
for load in churn tree; do
    reference 'without Viaduct' "without_viaduct memory $load 0"
    work "malloc and free, $load"
    row 'no regions'  ns "memory $load 0"   'without Viaduct' '<= 1.03x'
    row '100 regions' ns "memory $load 100" 'without Viaduct' '<= 1.03x'
done

# An older kernel is played by refusing PROCMAP_QUERY.
for load in register on-demand; do
    reference 'Linux 6.11' "memory $load 0"
    work "$load, as before Linux 6.11"
    row 'few mappings'   ns "old_kernel memory $load 0"    'Linux 6.11' '<= 3x'
    row '2,000 mappings' ns "old_kernel memory $load 2000" 'Linux 6.11' '<= 3x'
done
