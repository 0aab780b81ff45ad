// RUN: atoll opt --mlir-print-debuginfo %s | atoll opt --mlir-print-debuginfo | FileCheck %s

// CHECK: "tf.NoOp"() : () -> () loc("{{.*}}locations.mlir":8:1)
// CHECK: loc("node@function")
// CHECK: loc(callsite("inner"("model.py":3:4) at callsite("outer" at unknown)))
// CHECK: loc(fused["NoOp:", "outer"])

"tf.NoOp"() : () -> ()
"tf.NoOp"() : () -> () loc("node@function")
"tf.NoOp"() : () -> () loc(#call)
"tf.NoOp"() : () -> () loc(fused<"note">["NoOp:", #outer])
#outer = loc("outer")
#call = loc(callsite("inner"("model.py":3:4 to :9) at callsite(#outer at unknown)))
