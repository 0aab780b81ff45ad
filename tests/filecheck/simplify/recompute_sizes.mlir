// RUN: atoll opt --tf-recompute-sizes %s | FileCheck %s

// CHECK-LABEL: func @main
// CHECK-NOT: "tf.Exp"
// CHECK: "tf.Shape"(%arg0)
func.func @main(%x: tensor<?xf32>) -> tensor<1xi32> {
  %0 = "tf.Exp"(%x) : (tensor<?xf32>) -> tensor<?xf32>
  %1 = "tf.Shape"(%0) : (tensor<?xf32>) -> tensor<1xi32>
  return %1 : tensor<1xi32>
}
