// NEON has no masked loads or stores, so these go a lane at a time. R16 holds the address, and moves past the vector.

#define LOAD_LANE(i, mask, v) \
	VMOV mask.S[i], R17  \
	TBZ  $31, R17, 2(PC) \
	VLD1 (R16), v.S[i]   \
	ADD  $4, R16

#define STORE_LANE(i, mask, v) \
	VMOV mask.S[i], R17  \
	TBZ  $31, R17, 2(PC) \
	VST1 v.S[i], (R16)   \
	ADD  $4, R16

#define LOAD_MASKED(mask, v) \
	VMOVI $0, v.B16       \
	LOAD_LANE(0, mask, v) \
	LOAD_LANE(1, mask, v) \
	LOAD_LANE(2, mask, v) \
	LOAD_LANE(3, mask, v)

#define STORE_MASKED(mask, v) \
	STORE_LANE(0, mask, v) \
	STORE_LANE(1, mask, v) \
	STORE_LANE(2, mask, v) \
	STORE_LANE(3, mask, v)
