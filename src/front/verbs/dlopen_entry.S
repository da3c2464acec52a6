/* void *dlopen(const char *path, int flags)
 *
 * The real dlopen() finds its caller by the return address, and searches that caller's RUNPATH. So we must jump to it,
 * not call it, which C cannot promise. */
    .text
    .globl dlopen
    .type dlopen, %function
    .balign 16
dlopen:
    .cfi_startproc
#if defined(__x86_64__)
    endbr64
    sub $24, %rsp
    .cfi_adjust_cfa_offset 24
    mov %rdi, (%rsp)
    mov %rsi, 8(%rsp)
    mov %rsp, %rdi
    call dlopen_redirect
    mov (%rsp), %rdi
    mov 8(%rsp), %rsi
    add $24, %rsp
    .cfi_adjust_cfa_offset -24
    jmp *%rax
#elif defined(__aarch64__)
    hint #34 /* bti c */
    stp x29, x30, [sp, #-32]!
    .cfi_adjust_cfa_offset 32
    .cfi_rel_offset x29, 0
    .cfi_rel_offset x30, 8
    mov x29, sp
    stp x0, x1, [sp, #16]
    add x0, sp, #16
    bl dlopen_redirect
    mov x16, x0 /* a function's landing pad accepts a jump through x16 */
    ldp x0, x1, [sp, #16]
    ldp x29, x30, [sp], #32
    .cfi_adjust_cfa_offset -32
    .cfi_restore x29
    .cfi_restore x30
    br x16
#else
#error "Viaduct runs on x86-64 and arm64"
#endif
    .cfi_endproc
    .size dlopen, . - dlopen

    .section .note.GNU-stack, "", %progbits
