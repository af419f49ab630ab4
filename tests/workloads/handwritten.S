// The ways in which x86-64 assembly moves its stack pointer. Each function spins for a moment, and returns.
.macro begin name
    .p2align 4
    .globl \name
    .type \name, @function
\name:
.endm
.macro end name
    .size \name, . - \name
.endm
.macro spin
    mov $200000, %edi
1:  dec %edi
    jnz 1b
.endm
.text

// These have call frame information.

begin keeps_rax
    .cfi_startproc
    spin
    ret
    .cfi_endproc
end keeps_rax

begin cfa_in_rax
    .cfi_startproc
    mov %rsp, %rax
    .cfi_def_cfa_register rax
    and $-256, %rsp
    call keeps_rax
    mov %rax, %rsp
    .cfi_def_cfa_register rsp
    ret
    .cfi_endproc
end cfa_in_rax

begin saves_r12
    .cfi_startproc
    push %r12
    .cfi_adjust_cfa_offset 8
    .cfi_offset r12, -16
    xor %r12d, %r12d
    spin
    pop %r12
    .cfi_adjust_cfa_offset -8
    .cfi_restore r12
    ret
    .cfi_endproc
end saves_r12

begin cfa_in_r12
    .cfi_startproc
    push %r12
    .cfi_adjust_cfa_offset 8
    .cfi_offset r12, -16
    mov %rsp, %r12
    .cfi_def_cfa_register r12
    and $-256, %rsp
    call saves_r12
    mov %r12, %rsp
    .cfi_def_cfa_register rsp
    pop %r12
    .cfi_adjust_cfa_offset -8
    .cfi_restore r12
    ret
    .cfi_endproc
end cfa_in_r12

// The old stack pointer lies after an array whose length is in r9.
begin cfa_by_index
    .cfi_startproc
    mov %rsp, %rax
    .cfi_def_cfa_register rax
    mov $5, %r9d
    sub $64, %rsp
    and $-256, %rsp
    mov %rax, 8(%rsp, %r9, 8)
    // *(rsp + 8 + r9 * 8) + 8
    .cfi_escape 0x0f, 10, 0x77, 8, 0x79, 0, 0x38, 0x1e, 0x22, 0x06, 0x23, 8
    xor %eax, %eax
    spin
    mov 8(%rsp, %r9, 8), %rsp
    .cfi_def_cfa rsp, 8
    ret
    .cfi_endproc
end cfa_by_index

// As at the start of a fiber, the frame holds a pointer to where the old stack pointer is.
begin cfa_by_two_loads
    .cfi_startproc
    mov %rsp, %rax
    .cfi_def_cfa_register rax
    and $-256, %rsp
    push %rax
    push %rsp
    // **rsp + 8
    .cfi_escape 0x0f, 6, 0x77, 0, 0x06, 0x06, 0x23, 8
    xor %eax, %eax
    spin
    mov 8(%rsp), %rsp
    .cfi_def_cfa rsp, 8
    ret
    .cfi_endproc
end cfa_by_two_loads

// These have none.

begin sp_in_rbx
    sub $24, %rsp
    mov %rbx, 8(%rsp)
    mov %rsp, %rbx
    sub $0x7000, %rsp
    and $-4096, %rsp
    spin
    mov %rbx, %rsp
    mov 8(%rsp), %rbx
    add $24, %rsp
    ret
end sp_in_rbx

begin sp_on_stack
    mov %rsp, %rax
    and $-64, %rsp
    sub $128, %rsp
    mov %rax, 120(%rsp)
    xor %eax, %eax
    spin
    mov 120(%rsp), %rsp
    ret
end sp_on_stack

begin keeps_rcx
    spin
    ret
end keeps_rcx

begin sp_in_rcx
    mov %rsp, %rcx
    and $-64, %rsp
    call keeps_rcx
    mov %rcx, %rsp
    ret
end sp_in_rcx

begin shared_part
    spin
    ret
end shared_part

begin frameless
    call shared_part
    call shared_part
    call shared_part
    ret
end frameless

.section .note.GNU-stack, "", @progbits
