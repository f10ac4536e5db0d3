#include "textflag.h"

// Adds eight terms to a column's eight partial sums. They are rounded, as gonum's are.
#define ADD_TERMS(column, sums) \
	VMULPS (column)(AX*4), Y4, Y5 \
	VADDPS Y5, sums, sums

#define ADD_HALVES(sums, low) \
	VEXTRACTF128 $1, sums, X5 \
	VADDPS       X5, low, low

// func fourDots(c *[4]float32, row, columns []float32)
TEXT ·fourDots(SB), NOSPLIT, $0-56
	MOVQ   row_base+8(FP), SI
	MOVQ   row_len+16(FP), CX
	MOVQ   columns_base+32(FP), R8
	LEAQ   (R8)(CX*4), R9
	LEAQ   (R9)(CX*4), R10
	LEAQ   (R10)(CX*4), R11
	XORQ   AX, AX
	VXORPS Y0, Y0, Y0
	VXORPS Y1, Y1, Y1
	VXORPS Y2, Y2, Y2
	VXORPS Y3, Y3, Y3

next:
	VMOVUPS (SI)(AX*4), Y4
	ADD_TERMS(R8, Y0)
	ADD_TERMS(R9, Y1)
	ADD_TERMS(R10, Y2)
	ADD_TERMS(R11, Y3)
	ADDQ    $8, AX
	CMPQ    AX, CX
	JLT     next

	ADD_HALVES(Y0, X0)
	ADD_HALVES(Y1, X1)
	ADD_HALVES(Y2, X2)
	ADD_HALVES(Y3, X3)
	VHADDPS X1, X0, X0
	VHADDPS X3, X2, X2
	VHADDPS X2, X0, X0
	MOVQ    c+0(FP), DI
	VMOVUPS X0, (DI)
	VZEROUPPER
	RET
