// RUN: atoll opt --tf-shape-inference --split-input-file --verify-diagnostics %s | FileCheck %s

// CHECK-LABEL: func @main(%arg0: tensor<?x3xf32>) -> tensor<?x3xf32>
// CHECK-LABEL: func private @callee(%arg0: tensor<?x3xf32>) -> tensor<?x3xf32>
func.func @main(%x: tensor<?x3xf32>) -> tensor<*xf32> {
  %0 = "tf.PartitionedCall"(%x) <{f = @callee}> : (tensor<?x3xf32>) -> tensor<*xf32>
  return %0 : tensor<*xf32>
}
func.func private @callee(%x: tensor<*xf32>) -> tensor<*xf32> {
  %0 = "tf.Tanh"(%x) : (tensor<*xf32>) -> tensor<*xf32>
  return %0 : tensor<*xf32>
}

// -----

// Only the dimension that grows stays open.
// CHECK-LABEL: func @growing({{.*}}) -> tensor<?x3xf32>
func.func @growing(%go: tensor<i1>, %x: tensor<1x3xf32>) -> tensor<*xf32> {
  %axis = arith.constant dense<0> : tensor<i32>
  %0 = "tf.WhileRegion"(%x) <{is_stateless = true, shape_invariant}> ({
  ^bb0(%a: tensor<*xf32>):
    "tf.Yield"(%go) : (tensor<i1>) -> ()
  }, {
  ^bb0(%a: tensor<*xf32>):
    %1 = "tf.ConcatV2"(%a, %x, %axis) : (tensor<*xf32>, tensor<1x3xf32>, tensor<i32>) -> tensor<*xf32>
    "tf.Yield"(%1) : (tensor<*xf32>) -> ()
  }) : (tensor<1x3xf32>) -> tensor<*xf32>
  return %0 : tensor<*xf32>
}

// -----

// The open size cancels, since it is the same one on both sides.
// CHECK-LABEL: func @symbolic({{.*}}) -> tensor<?x12xf32>
func.func @symbolic(%x: tensor<?x3x4xf32>) -> tensor<*xf32> {
  %zero = arith.constant dense<0> : tensor<i32>
  %rest = arith.constant dense<-1> : tensor<i32>
  %0 = "tf.Shape"(%x) : (tensor<?x3x4xf32>) -> tensor<*xi32>
  %1 = "tf.GatherV2"(%0, %zero, %zero) : (tensor<*xi32>, tensor<i32>, tensor<i32>) -> tensor<*xi32>
  %2 = "tf.Pack"(%1, %rest) : (tensor<*xi32>, tensor<i32>) -> tensor<*xi32>
  %3 = "tf.Reshape"(%x, %2) : (tensor<?x3x4xf32>, tensor<*xi32>) -> tensor<*xf32>
  return %3 : tensor<*xf32>
}

// -----

func.func @contradiction(%x: tensor<2x3xf32>) -> tensor<*xf32> {
  // expected-error @below {{the sizes 3 and 2 have to be equal}}
  %0 = "tf.BatchMatMulV2"(%x, %x) : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<*xf32>
  return %0 : tensor<*xf32>
}

// -----

// CHECK-LABEL: func private @each(%arg0: tensor<5xf32>, %arg1: tensor<2x1xf32>) -> tensor<2x5xf32>
func.func @mapped(%rows: tensor<9x5xf32>, %scale: tensor<2x1xf32>) {
  %0 = "tf.TensorSliceDataset"(%rows) {output_shapes = [#tf_type.shape<5>]} : (tensor<9x5xf32>) -> tensor<!tf_type.variant>
  %1 = "tf.MapDataset"(%0, %scale) {f = @each} : (tensor<!tf_type.variant>, tensor<2x1xf32>) -> tensor<!tf_type.variant>
  return
}
func.func private @each(%row: tensor<*xf32>, %scale: tensor<*xf32>) -> tensor<*xf32> {
  %0 = "tf.Mul"(%row, %scale) : (tensor<*xf32>, tensor<*xf32>) -> tensor<*xf32>
  return %0 : tensor<*xf32>
}

// -----

// CHECK-LABEL: func @restored
// CHECK: "tf.RestoreV2"{{.*}} -> tensor<7xf32>
func.func @restored(%path: tensor<!tf_type.string>, %key: tensor<1x!tf_type.string>, %v: tensor<!tf_type.resource<tensor<7xf32>>>) {
  %0 = "tf.RestoreV2"(%path, %key, %key) : (tensor<!tf_type.string>, tensor<1x!tf_type.string>, tensor<1x!tf_type.string>) -> tensor<*xf32>
  "tf.AssignVariableOp"(%v, %0) : (tensor<!tf_type.resource<tensor<7xf32>>>, tensor<*xf32>) -> ()
  return
}
