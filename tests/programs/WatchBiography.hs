-- Keeps 20,000 Cold values, 3,000 functions that it calls before GHC's first census and 1,000 that it
-- calls after it. Then it prints "ready", has GHC take a second census, and waits for the end of its
-- input.
module Main (main) where

import Control.Exception (evaluate)
import Control.Monad (forM, forM_)
import Foreign
import Foreign.C
import System.IO
import System.Mem (performMajorGC)

data Cold = Cold !Int

foreign import ccall "&performHeapProfile" performHeapProfile :: Ptr Word8
foreign import ccall safe "getchar" await :: IO CInt

census :: IO ()
census = poke performHeapProfile 1 >> performMajorGC

adders :: Int -> IO [Int -> Int]
adders count = forM [1 .. count] $ \n -> evaluate (\x -> x + n)

main :: IO ()
main = do
  cold <- forM [1 .. 20000] (evaluate . Cold)
  early <- adders 3000
  late <- adders 1000
  kept <- newStablePtr (cold, early, late)
  forM_ early $ \add -> evaluate (add 1)
  census
  forM_ late $ \add -> evaluate (add 1)
  putStrLn "ready" >> hFlush stdout
  census
  _ <- await
  freeStablePtr kept
