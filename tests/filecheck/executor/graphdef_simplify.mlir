// RUN: atoll opt --graphdef-simplify %s | FileCheck %s

// CHECK-LABEL: func @fewer_nodes
// CHECK-NEXT: %[[Y:.*]] = "tf.Selu"(%arg0)
// CHECK-NEXT: return %[[Y]]
func.func @fewer_nodes(%x: tensor<2xf32>) -> tensor<2xf32> {
  %same = "tf.Identity"(%x) : (tensor<2xf32>) -> tensor<2xf32>
  %y = "tf.Selu"(%same) : (tensor<2xf32>) -> tensor<2xf32>
  return %y : tensor<2xf32>
}
