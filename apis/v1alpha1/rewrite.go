package v1alpha1

// The names with which pods that request a vendor's GPU resources become Berth's pods.
const (
	// LabelRewriteRequests on a namespace turns the rewriting on with "true", or off with "false".
	LabelRewriteRequests = Prefix + "rewrite-requests"
	// AnnotationDefaultVRAM on a pod or namespace is the budget on each card for a request that has no size.
	AnnotationDefaultVRAM = Prefix + "default-vram"
	// AnnotationOriginalRequests records what a rewritten pod requested. The admission policy adds the annotation.
	AnnotationOriginalRequests = Prefix + "original-requests"
)
