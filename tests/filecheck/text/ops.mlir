// RUN: atoll opt --split-input-file %s | FileCheck %s
// RUN: atoll opt --split-input-file --mlir-print-op-generic %s | atoll opt --split-input-file | FileCheck %s

// A region is numbered before the regions in it, and those share their numbers.
// CHECK-LABEL: func.func @numbering(%arg0: tensor<i1> {tf.device = "cpu"}) -> tensor<i1> attributes {note} {
// CHECK-NEXT: %cst = "tf.Const"() <{value = dense<true> : tensor<i1>}> {device = ""}
// CHECK-NEXT: %0 = "tf.IfRegion"(%arg0) <{is_stateless = true}> ({
// CHECK-NEXT:   %cst_0 = arith.constant dense<false> : tensor<i1>
// CHECK-NEXT:   %2 = func.call @declared(%cst_0)
// CHECK:        %2 = "tf.LogicalNot"(%cst)
// CHECK: %1 = call @declared(%0)
// CHECK-NEXT: %y, %idx = "tf.Unique"(%1)
// CHECK-NEXT: %c3_i32 = arith.constant 3 : i32
// CHECK-NEXT: return %y
// CHECK: func.func private @declared(tensor<i1>) -> tensor<i1>
func.func @numbering(%p: tensor<i1> {tf.device = "cpu"}) -> tensor<i1> attributes {note} {
  %t = "tf.Const"() {device = "", value = dense<true> : tensor<i1>} : () -> tensor<i1>
  %if = "tf.IfRegion"(%p) ({
    %f = arith.constant dense<false> : tensor<i1>
    %a = func.call @declared(%f) : (tensor<i1>) -> tensor<i1>
    "tf.Yield"(%a) : (tensor<i1>) -> ()
  }, {
    %a = "tf.LogicalNot"(%t) : (tensor<i1>) -> tensor<i1>
    "tf.Yield"(%a) : (tensor<i1>) -> ()
  }) {is_stateless = true} : (tensor<i1>) -> tensor<i1>
  %b = func.call @declared(%if#0) : (tensor<i1>) -> tensor<i1>
  %u:2 = "tf.Unique"(%b) : (tensor<i1>) -> (tensor<i1>, tensor<i32>)
  %three = arith.constant 3 : i32
  func.return %u#0 : tensor<i1>
}
func.func private @declared(%x: tensor<i1>) -> tensor<i1>

// -----

// A value may be used above its definition, in a block that comes later in time.
// CHECK-LABEL: @blocks
// CHECK-NEXT: cf.br ^bb2
// CHECK-NEXT: ^bb1(%0: f32): // 2 preds: ^bb2, ^bb2
// CHECK-NEXT: return %1 : f32
// CHECK-NEXT: ^bb2: // pred: ^bb0
// CHECK-NEXT: %1 = arith.addf %arg1, %arg1 : f32
// CHECK-NEXT: cf.cond_br %arg0, ^bb1(%arg1 : f32), ^bb1(%1 : f32)
func.func @blocks(%p: i1, %x: f32) -> f32 {
  cf.br ^first
^last(%y: f32):
  return %twice : f32
^first:
  %twice = arith.addf %x, %x : f32
  cf.cond_br %p, ^last(%x : f32), ^last(%twice : f32)
}

// -----

// CHECK-LABEL: @scf
// CHECK: %0 = scf.while (%arg2 = %arg1) : (f32) -> f32 {
// CHECK:   %extracted = tensor.extract %arg0[] : tensor<i1>
// CHECK:   scf.if %extracted {
// CHECK-NEXT: }
// CHECK-NEXT: scf.condition(%extracted) %arg2 : f32
// CHECK-NEXT: } do {
// CHECK-NEXT: ^bb0(%arg2: f32):
func.func @scf(%p: tensor<i1>, %x: f32) {
  %0 = scf.while (%a = %x) : (f32) -> f32 {
    %go = tensor.extract %p[] : tensor<i1>
    scf.if %go {}
    scf.condition(%go) %a : f32
  } do {
  ^bb0(%a: f32):
    scf.yield %a : f32
  }
  return
}

// -----

// CHECK-LABEL: @targets
// CHECK-NEXT: tfl.add %arg0, %arg0 {fused_activation_function = "NONE"} : tensor<2xf32>
// CHECK-NEXT: tfl.mul(%0, %arg1) <{fused_activation_function = "RELU"}> : (tensor<2xf32>, tensor<f32>) -> tensor<2xf32>
// CHECK-NEXT: stablehlo.broadcast_in_dim %arg1, dims = [] : (tensor<f32>) -> tensor<2xf32>
// CHECK-NEXT: "stablehlo.compare"(%1, %2) {{.*}}comparison_direction = #stablehlo<comparison_direction LT>
// CHECK-NEXT: tf_device.replicate([%1, %2] as %arg2: tensor<2xf32>, %arg1 as %arg3: tensor<f32>) {n = 2 : i32} {
// CHECK-NEXT: tf_device.return %arg2 : tensor<2xf32>
func.func @targets(%x: tensor<2xf32>, %s: tensor<f32>) {
  %0 = "tfl.add"(%x, %x) {fused_activation_function = "NONE"} : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  %1 = tfl.mul(%0, %s) {fused_activation_function = "RELU"} : (tensor<2xf32>, tensor<f32>) -> tensor<2xf32>
  %2 = stablehlo.broadcast_in_dim %s, dims = [] : (tensor<f32>) -> tensor<2xf32>
  %3 = stablehlo.compare LT, %1, %2 : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xi1>
  %4:2 = tf_device.replicate(%s as %all: tensor<f32>, [%1, %2] as %each: tensor<2xf32>) {n = 2 : i32} {
    tf_device.return %each : tensor<2xf32>
  }
  return
}
