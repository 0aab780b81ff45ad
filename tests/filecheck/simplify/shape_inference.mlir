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
